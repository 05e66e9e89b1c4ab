//! The two kinds called ServiceInstance: Service Catalog's, and the SAP BTP service operator's.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{KindInfo, Makes, Spec};

pub const CATALOG: KindInfo = KindInfo {
    group: "servicecatalog.k8s.io",
    version: "v1beta1",
    kind: "ServiceInstance",
    plural: "serviceinstances",
    short: "serviceinstances.servicecatalog.k8s.io",
    makes: Makes::ServiceInstance,
    is_optional: true,
    is_recent: false,
    is_custom_resource: true,
    is_cluster_scoped: false,
    // Their controllers own the whole status.
    has_conditions: false,
    has_classes: false,
    shares_resources: true,
    waits_for: &["servicebindings"],
    read_spec: |spec| Ok(Spec::Instance(Box::new(Instance::from_spec(&serde_json::from_str(spec)?)))),
};

pub const SAP: KindInfo = KindInfo {
    group: "services.cloud.sap.com",
    version: "v1",
    short: "serviceinstances.services.cloud.sap.com",
    ..CATALOG
};

/// What to tell the owner of an instance that is provisioned and cleaned up over and over.
pub const RETRY_LOOP: &str = "Service Catalog is in a retry loop: provisioning fails, orphan mitigation succeeds, \
    and it tries again at once; mend the broker or the parameters, or delete the instance";

/// The kind of resource that an instance has at its broker.
pub const RESOURCE: &str = "service-instance";

/// Fields that are malformed, or that only the other kind has, stay empty. Failing to read an object would
/// make it look as if it had vanished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// `spec.externalID`, or SAP's `status.instanceID`.
    pub id: Option<String>,
    pub class: Option<String>,
    pub plan: Option<String>,
    /// Its class, plan and broker are in its own namespace.
    pub namespaced: bool,
    pub plan_id: Option<String>,
    pub provisioned: bool,
    pub deprovision_status: String,
    pub busy: bool,
    pub operation: Option<String>,
    pub mitigating: bool,
    pub restored: bool,
    pub external_name: Option<String>,
    pub secret: Option<String>,
    pub soft_delete: bool,
}

const RESTORED_LABELS: [&str; 2] = ["velero.io/restore-name", "velero.io/backup-name"];
const SOFT_DELETE_LABEL: &str = "services.cloud.sap.com/soft-delete";

pub(super) fn reads_label(key: &str) -> bool {
    key == SOFT_DELETE_LABEL || RESTORED_LABELS.contains(&key)
}

pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

impl Instance {
    fn from_spec(spec: &Value) -> Self {
        let name = |field: &str| text(&spec[field]["name"]);
        let namespaced = name("clusterServiceClassRef").is_none() && name("serviceClassRef").is_some();
        Self {
            id: text(&spec["externalID"]),
            class: name("clusterServiceClassRef").or_else(|| name("serviceClassRef")),
            plan: name(if namespaced { "servicePlanRef" } else { "clusterServicePlanRef" }),
            namespaced,
            external_name: text(&spec["externalName"]),
            secret: text(&spec["btpAccessCredentialsSecret"]),
            ..Self::default()
        }
    }

    pub(super) fn complete(&mut self, status: Map<String, Value>, labels: &BTreeMap<String, String>) {
        let status = Value::Object(status);
        let plan = if self.namespaced { "servicePlanExternalID" } else { "clusterServicePlanExternalID" };
        self.plan_id =
            text(&status["inProgressProperties"][plan]).or_else(|| text(&status["externalProperties"][plan]));
        self.provisioned = status["provisionStatus"] == "Provisioned";
        if let Some(id) = text(&status["instanceID"]).filter(|_| self.id.is_none()) {
            (self.id, self.provisioned) = (Some(id), true);
        }
        self.deprovision_status = text(&status["deprovisionStatus"]).unwrap_or_default();
        self.busy = status["asyncOpInProgress"] == true;
        self.operation = text(&status["lastOperation"]);
        self.mitigating = status["orphanMitigationInProgress"] == true;
        self.restored = RESTORED_LABELS.iter().any(|key| labels.contains_key(*key));
        self.soft_delete = labels.get(SOFT_DELETE_LABEL).is_some_and(|is| is == "true");
    }

    /// The id that the controller says it has provisioned.
    pub fn address(&self) -> Option<String> {
        self.id.clone().filter(|_| self.provisioned)
    }
}
