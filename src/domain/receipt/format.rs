//! A receipt as text. A receipt says what may be deleted, so one with any changed value is refused. Its
//! layout may change freely.

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Receipt;
use crate::domain::text;

const KIND: &str = "CloudholdReceipt";
/// Version 2 only adds fields and a kind, which a reader of version 1 would call an edit.
const VERSION: u64 = 2;

impl Receipt {
    pub fn to_text(&self) -> Result<String> {
        render(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        parse(bytes)
    }
}

fn checksum(content: &Value) -> String {
    let mut sorted = content.clone();
    sorted.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(sorted.to_string())))
}

fn render(receipt: &Receipt) -> Result<String> {
    #[derive(serde::Serialize)]
    struct Stored<'a> {
        kind: &'a str,
        version: u64,
        checksum: String,
        #[serde(flatten)]
        receipt: &'a Receipt,
    }
    let stored = Stored { kind: KIND, version: VERSION, checksum: checksum(&json!(receipt)), receipt };
    Ok(serde_json::to_string_pretty(&stored)? + "\n")
}

fn parse(bytes: &[u8]) -> Result<Receipt> {
    let mut content: Value = serde_json::from_str(&text::decode(bytes)).map_err(|error| {
        anyhow!("it is {}: {error}", if error.is_eof() { "cut short" } else { "not valid JSON" })
    })?;
    let mut take = |key| content.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default();
    let (kind, version, claimed) = (take("kind"), take("version"), take("checksum"));
    ensure!(kind == KIND, "it is not a receipt: its kind is not {KIND}");
    match version.as_u64() {
        Some(1..=VERSION) => {}
        Some(newer) if newer > VERSION => {
            bail!("it has version {newer}, and this cloudhold reads up to {VERSION}; use a newer cloudhold")
        }
        _ => bail!("{} is not a version", text::clipped(&version.to_string(), 40)),
    }
    let receipt = Receipt::deserialize(&content)
        .map_err(|error| anyhow!("it was edited: {}", text::clipped(&error.to_string(), 300)))?;
    ensure!(claimed == checksum(&content), "it was edited: its content does not match its checksum");
    // A region becomes part of the host name that credentials are sent to.
    for region in receipt.known.clouds.iter().filter_map(|home| home.scope.get("region")) {
        ensure!(
            region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
            "{region:?} is not a region"
        );
    }
    Ok(receipt)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_VERSION: &str = include_str!("../../../tests/stored/receipt.json");

    fn refusal(text: &str) -> String {
        parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn a_stored_receipt_opens_whole() {
        let receipt = parse(FIRST_VERSION.as_bytes()).unwrap();
        assert_eq!(render(&receipt).unwrap(), FIRST_VERSION.replace("\"version\": 1", "\"version\": 2"));
    }

    #[test]
    fn an_editor_may_change_the_layout_and_the_encoding() {
        let sorted = serde_json::from_str::<Value>(FIRST_VERSION).unwrap().to_string();
        let windows = format!("\u{feff}{}", FIRST_VERSION.replace('\n', "\r\n").replace("  ", "\t"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let escaped = FIRST_VERSION.replace('/', "\\/");
        for bytes in [sorted.into_bytes(), windows.into_bytes(), utf16, escaped.into_bytes()] {
            assert_eq!(parse(&bytes).unwrap(), parse(FIRST_VERSION.as_bytes()).unwrap());
        }
    }

    #[test]
    fn a_receipt_that_ends_early_is_refused_wherever_it_ends() {
        for length in 0..FIRST_VERSION.trim_end().len() {
            assert!(refusal(&FIRST_VERSION[..length]).contains("cut short"), "{length}");
        }
    }

    #[test]
    fn an_edit_is_refused_with_its_cause() {
        let edits = [
            ("\"version\": 1", "\"version\": 3, \"later\": true", "use a newer cloudhold"),
            ("\"version\": 1", "\"version\": \"1\"", "is not a version"),
            (KIND, "List", "not a receipt"),
            ("\"c1\"", "\"c10\"", "checksum"),
            ("\"checksum\"", "\"sum\"", "unknown field `sum`"),
            ("\"clouds\"", "\"cloud\"", "unknown field `cloud`"),
            ("\"deleted\"", "\"fine\"", "unknown variant `fine`"),
            ("\"known\":", "\"known\"", "not valid JSON"),
        ];
        for (from, to, cause) in edits {
            let refusal = refusal(&FIRST_VERSION.replace(from, to));
            assert!(refusal.contains(cause), "{to}: {refusal}");
        }
    }

    #[test]
    fn a_forged_region_cannot_name_another_host() {
        let mut receipt = parse(FIRST_VERSION.as_bytes()).unwrap();
        receipt.known.clouds[0].scope = crate::domain::Scope::new([("region", "example.com/")]);
        assert!(refusal(&render(&receipt).unwrap()).contains("is not a region"));
    }
}
