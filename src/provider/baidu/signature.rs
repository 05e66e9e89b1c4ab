//! The `bce-auth-v1` signature.

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::Sha256;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LIFETIME_SECONDS: u32 = 1800;

pub struct Credentials {
    pub access_key: String,
    pub secret_key: String,
    pub security_token: Option<String>,
}

/// A request with its path and query already encoded.
pub struct Signable<'a> {
    pub method: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn path(segments: &[&str]) -> String {
    segments.iter().flat_map(|segment| ["/".into(), encode(segment)]).collect()
}

/// In the order in which it is signed.
pub fn query(pairs: &[(&str, &str)]) -> String {
    let mut pairs: Vec<_> =
        pairs.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))).collect();
    pairs.sort();
    pairs.join("&")
}

/// The headers that authenticate the request, `authorization` last.
pub fn headers(
    request: &Signable,
    credentials: &Credentials,
    now: jiff::Timestamp,
) -> Vec<(&'static str, String)> {
    let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let prefix = format!("bce-auth-v1/{}/{time}/{LIFETIME_SECONDS}", credentials.access_key);
    let mut headers = vec![("host", request.host.to_owned()), ("x-bce-date", time)];
    headers.extend(credentials.security_token.clone().map(|token| ("x-bce-security-token", token)));
    let lines: Vec<_> = headers.iter().map(|(name, value)| format!("{name}:{}", encode(value))).collect();
    let text = [request.method, request.path, request.query, &lines.join("\n")].join("\n");
    // The key is the hex text of the first digest, not its bytes.
    let signature = hmac(&hmac(&credentials.secret_key, &prefix), &text);
    let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
    headers.push(("authorization", format!("{prefix}/{names}/{signature}")));
    headers
}

fn hmac(key: &str, text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign(
        method: &str,
        host: &str,
        segments: &[&str],
        pairs: &[(&str, &str)],
        token: Option<&str>,
    ) -> String {
        let credentials = Credentials {
            access_key: "example-access-key".into(),
            secret_key: "example-secret-key".into(),
            security_token: token.map(str::to_owned),
        };
        let request = Signable { method, host, path: &path(segments), query: &query(pairs) };
        let (_, value) =
            headers(&request, &credentials, "2026-01-02T03:04:05Z".parse().unwrap()).pop().unwrap();
        value.strip_prefix("bce-auth-v1/example-access-key/2026-01-02T03:04:05Z/1800/").unwrap().to_owned()
    }

    /// The expected values were made by bce-python-sdk 0.9.79.
    #[test]
    fn signatures_match_those_of_baidus_sdk() {
        assert_eq!(
            sign("GET", "blb.bj.baidubce.com", &["v1", "blb"], &[], None),
            "host;x-bce-date/e4ebb05f4c969aba6ed4c8c4f31dd9bcd0f21ea411cdadafe1e1b945827604b0"
        );
        let filters = [
            ("name", "CCE/SVC/c-abc123/default/web"),
            ("exactlyMatch", "true"),
            ("maxKeys", "1000"),
            ("marker", "a b+c"),
        ];
        assert_eq!(
            sign("GET", "blb.bj.baidubce.com", &["v1", "blb"], &filters, None),
            "host;x-bce-date/e78f788eff760185f3fdf6196556e7f49b77902bdf9dc439fcecc3cc366f530a"
        );
        let unbind = [("unbind", ""), ("clientToken", "t-1")];
        assert_eq!(
            sign("PUT", "eip.gz.baidubce.com", &["v1", "eip", "192.0.2.10"], &unbind, Some("tok/en+1=")),
            "host;x-bce-date;x-bce-security-token/63670ef1a877944c4f5b7651c8de1a8312ccf531b20c34384251229c7f381a21"
        );
    }
}
