//! The cloud controller manager's azure.json, and the variables of Azure's SDKs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    provider::{Unknown, place::variable},
    text,
};

const FILE_VARIABLE: &str = "AZURE_CREDENTIAL_FILE";

/// Keys are in lower case, because the controller ignores their case.
#[derive(Default)]
pub struct Config(BTreeMap<String, Value>);

impl Config {
    /// Empty if no file is named.
    pub fn load() -> Result<Self, Unknown> {
        let Some(path) = variable(FILE_VARIABLE) else { return Ok(Self::default()) };
        let config =
            std::fs::read(&path).map_err(|error| error.to_string()).and_then(|bytes| Self::parse(&bytes));
        config.map_err(|problem| Unknown::new(format!("cannot use {FILE_VARIABLE} {path}: {problem}")))
    }

    /// Errors never quote the file, which may hold a secret.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = &text::decode(bytes);
        let entries: BTreeMap<String, Value> = serde_json::from_str(text).or_else(|json| {
            serde_saphyr::from_str(text).map_err(|yaml| {
                let line = match yaml.location() {
                    Some(location) if !text.trim_start().starts_with('{') => location.line().to_string(),
                    _ => json.line().to_string(),
                };
                format!("it is not a JSON or YAML mapping (line {line})")
            })
        })?;
        let config = Self(entries.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect());
        match ["subscriptionId", "resourceGroup"].into_iter().find(|key| config.get(key).is_none()) {
            Some(key) => Err(format!("it has no {key}")),
            None => Ok(config),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(&key.to_lowercase())?.as_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.0.get(&key.to_lowercase()) == Some(&Value::Bool(true))
            || self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The variable wins, so that cloudhold can have an identity of its own beside the controller's file.
    pub fn setting(&self, variable_name: &str, key: &str) -> Option<String> {
        variable(variable_name).or_else(|| self.get(key).map(str::to_owned))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_read_as_people_save_it() {
        let json = "{\r\n\t\"subscriptionId\": \"s\",\r\n\t\"resourceGroup\": \"g\", \"new\": [{}]\r\n}\r\n";
        let utf16 = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let yaml = "\u{feff}---\r\n# comment\r\nsubscriptionID: s\r\nresourceGroup: 'g '\r\nrate: 1.5\r\n";
        for bytes in [json.into(), format!("\u{feff}{json}").into_bytes(), utf16, yaml.into()] {
            let config = Config::parse(&bytes).unwrap();
            assert_eq!((config.get("subscriptionId"), config.get("resourceGroup")), (Some("s"), Some("g")));
        }
    }

    #[test]
    fn an_error_names_the_line_and_not_the_secret() {
        let problem = Config::parse(b"{\n\"aadClientSecret\": \"s3cret\" \"x\"").err().unwrap();
        assert_eq!(problem, "it is not a JSON or YAML mapping (line 2)");
        assert_eq!(Config::parse(br#"{"subscriptionId": "s"}"#).err().unwrap(), "it has no resourceGroup");
    }
}
