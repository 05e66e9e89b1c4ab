//! The expected names are those in ingress-gce's own tests and logs, unless a test says otherwise.

use super::*;
use crate::provider::gcp::names::{self, Frontend, L4, suffixed};

fn digits(count: usize) -> String {
    "0123456789".chars().cycle().take(count).collect()
}

fn object(namespace: &str, name: &str) -> ObjectRef {
    ObjectRef { kind: Kind::Service, namespace: namespace.into(), name: name.into(), uid: UID.into() }
}

#[test]
fn l4_names() {
    assert_eq!(
        L4::new(PLACE, &object("namespace", "name")).backend(),
        "k8s2-7kpbhpki-namespace-name-956p2p7x"
    );
    let long = object(&(digits(60) + "abc"), &(digits(60) + "pqr"));
    let names = L4::new(PLACE, &long);
    assert_eq!(names.backend(), "k8s2-7kpbhpki-01234567890123456789-0123456789012345678-hwm400mg");
    assert_eq!(names.rule("udp"), "k8s2-udp-7kpbhpki-012345678901234567-01234567890123456-hwm400mg");
    assert_eq!(names.firewall("deny"), "k8s2-7kpbhpki-01234567890123456-01234567890123456-hwm400mg-deny");
    assert_eq!(
        suffixed(&names.backend(), "-fw-ipv6"),
        "k8s2-7kpbhpki-01234567890123456789-0123456789012345678--fw-ipv6"
    );
}

#[test]
fn v2_names() {
    let names = Frontend::v2(PLACE, &object("namespace", "name"));
    assert!(names.has("urlMaps", "k8s2-um-7kpbhpki-namespace-name-uhmwf5xi"));
    assert!(names.has("sslCertificates", "k8s2-cr-7kpbhpki-fvix6gj3ge1emsdj-00112233445566ff"));
    assert!(!names.has("sslCertificates", "k8s2-cr-7kpbhpki-fvix6gj3ge1emsdj-00112233445566ff-copy"));
    let long = Frontend::v2(PLACE, &object(&digits(50), "0"));
    assert!(long.has("urlMaps", "k8s2-um-7kpbhpki-012345678901234567890123456789012345--v8ajgbg3"));
}

#[test]
fn v1_names() {
    let place = Place { cluster_uid: "179702b6ab620fd3", ..PLACE };
    let names = Frontend::v1(place, &object("e2e-tests-ingress-upgrade-9shgs", "static-ip"));
    assert!(names.has("urlMaps", "k8s-um-e2e-tests-ingress-upgrade-9shgs-static-ip--179702b6ab620"));
    // Computed from the formula.
    let long = Frontend::v1(PLACE, &object(&digits(50), &digits(50)));
    assert!(long.has("forwardingRules", "k8s-fws-01234567890123456789012345678901234567890123456789-0120"));
}

#[test]
fn backend_names() {
    assert_eq!(
        names::port_backends(PLACE, "namespace", "name", "80")[1],
        "k8s1-01234567-namespace-name-80-5104b449"
    );
    assert_eq!(
        names::port_backends(PLACE, &digits(50), &digits(40), "2147483647")[1],
        "k8s1-01234567-0123456789012345678-0123456789012345-214-ed1f2a2f"
    );
    assert!(names::is_port_backend(PLACE, "k8s-be-30001--0123456789abcdef"));
    assert!(!names::is_port_backend(PLACE, "k8s-be-30001--0123456789abcdef2"));
}

#[test]
fn any_text_makes_a_name() {
    for (namespace, name) in [("", "é".repeat(80)), ("é", String::new())] {
        let object = object(namespace, &name);
        assert!(L4::new(PLACE, &object).backend().len() <= 63);
        assert!(Frontend::v1(PLACE, &object).parts.iter().all(|(_, name)| name.len() <= 63));
    }
}
