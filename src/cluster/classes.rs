//! Reads IngressClasses, with their parameters, and GatewayClasses.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::networking::v1 as networking;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::Value;

use super::{Cluster, reads::list, unless_missing};
use crate::domain::kinds::{
    Classes,
    gateway::{self, GatewayClass},
    ingress::{DEFAULT_CLASS_ANNOTATION, IngressClass, ParametersObject},
};

pub(super) fn gateway_class_resource() -> ApiResource {
    let kind = GroupVersionKind::gvk(gateway::INFO.group, gateway::INFO.version, "GatewayClass");
    ApiResource::from_gvk_with_plural(&kind, gateway::CLASSES)
}

impl Cluster {
    /// Only Gateways depend on GatewayClasses, so a failure to read those leaves them unset.
    pub async fn classes(&self) -> Result<Classes> {
        let (ingress, gateway) = tokio::join!(self.ingress_classes(), self.gateway_classes());
        Ok(Classes { ingress: ingress?, gateway: gateway.ok() })
    }

    async fn gateway_classes(&self) -> Result<BTreeMap<String, GatewayClass>> {
        let read = |class: &DynamicObject| (class.name_any(), GatewayClass::read(&class.data["spec"]));
        Ok(self.list_if_served(&gateway_class_resource(), None, read).await?.into_iter().collect())
    }

    pub(super) async fn ingress_classes(&self) -> Result<BTreeMap<String, IngressClass>> {
        let mut classes = BTreeMap::new();
        for class in
            list(&self.all::<networking::IngressClass>(), Ok).await.context("cannot list IngressClasses")?
        {
            let name = class.name_any();
            let default_mark = class.annotations().get(DEFAULT_CLASS_ANNOTATION);
            let is_default = default_mark.is_some_and(|value| value == "true");
            let spec = class.spec.unwrap_or_default();
            let parameters = self.class_parameters(spec.parameters).await;
            let parameters =
                parameters.with_context(|| format!("cannot read the parameters of IngressClass {name}"))?;
            let controller = spec.controller.unwrap_or_default();
            classes.insert(name, IngressClass { controller, is_default, parameters });
        }
        Ok(classes)
    }

    async fn class_parameters(
        &self,
        reference: Option<networking::IngressClassParametersReference>,
    ) -> Result<Option<ParametersObject>> {
        let Some(reference) = reference else { return Ok(None) };
        let known = self.class_parameters.iter().find(|known| {
            reference.api_group.as_deref() == Some(known.group) && reference.kind == known.kind
        });
        let Some(&kind) = known else { return Ok(None) };
        let gvk = GroupVersionKind::gvk(kind.group, kind.version, kind.kind);
        let resource = ApiResource::from_gvk_with_plural(&gvk, kind.plural);
        let object =
            Api::<DynamicObject>::all_with(self.client.clone(), &resource).get(&reference.name).await;
        Ok(unless_missing(object)?.map(|mut object| {
            let spec = object.data.get_mut("spec").map(Value::take).unwrap_or_default();
            ParametersObject { kind, name: reference.name, spec }
        }))
    }
}
