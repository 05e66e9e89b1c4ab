//! Credentials as people have them: clouds.yaml, the controller's cloud.conf, and the `OS_*` variables. A later one of
//! these wins. Errors never quote a file, which holds a secret.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use serde_saphyr::options::DuplicateKeyPolicy;

use crate::{
    domain::{Unknown, text},
    provider::{Variables, tls::Tls},
};

pub const CLOUD_CONF_VARIABLE: &str = "OPENSTACK_CLOUD_CONFIG";

/// Each setting as clouds.yaml names it, and as cloud.conf does. Its variable is `OS_` and the former, in capitals.
const KEYS: [(&str, &str); 24] = [
    ("auth_url", "auth-url"),
    ("user_id", "user-id"),
    ("username", "username"),
    ("password", "password"),
    ("project_id", "tenant-id"),
    ("project_name", "tenant-name"),
    ("domain_id", "domain-id"),
    ("domain_name", "domain-name"),
    ("user_domain_id", "user-domain-id"),
    ("user_domain_name", "user-domain-name"),
    ("project_domain_id", "tenant-domain-id"),
    ("project_domain_name", "tenant-domain-name"),
    ("application_credential_id", "application-credential-id"),
    ("application_credential_name", "application-credential-name"),
    ("application_credential_secret", "application-credential-secret"),
    ("trust_id", "trust-id"),
    ("trustee_id", "trustee-id"),
    ("trustee_password", "trustee-password"),
    ("region_name", "region"),
    ("interface", "os-endpoint-type"),
    ("cacert", "ca-file"),
    ("cert", "cert-file"),
    ("key", "key-file"),
    ("insecure", "tls-insecure"),
];
/// Older names, which the same tools still accept.
const ALIASES: [(&str, &str); 3] =
    [("tenant_id", "project_id"), ("tenant_name", "project_name"), ("endpoint_type", "interface")];

/// It has no `Debug`, as it holds secrets.
#[derive(Default)]
pub struct Config(BTreeMap<&'static str, String>);

fn read(path: &Path) -> Result<Vec<u8>, Unknown> {
    std::fs::read(path).map_err(|error| Unknown::because(&format!("cannot read {}", path.display()), &error))
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Unknown {
    Unknown::new(format!("cannot use {}: {problem}", path.display()))
}

impl Config {
    pub fn load(variables: &Variables) -> Result<Self, Unknown> {
        let (mut config, mut cloud, mut file) =
            (Self::default(), variables.get("OS_CLOUD"), variables.get("OS_CLIENT_CONFIG_FILE"));
        let mut of_controller = Self::default();
        if let Some(path) = variables.get(CLOUD_CONF_VARIABLE).map(PathBuf::from) {
            let ini = ini::Ini::load_from_str(&text::decode(&read(&path)?));
            let ini = ini
                .map_err(|error| unusable(&path, format!("it is not in INI format (line {})", error.line)))?;
            let get = |key: &str| {
                ini.section_all(Some("Global")).flat_map(|it| it.get_all(key)).last().map(str::to_owned)
            };
            of_controller = Self::of(|_, key| get(key));
            if get("use-clouds").is_some_and(|it| is_true(&it)) {
                (cloud, file) = (cloud.or(get("cloud")), file.or(get("clouds-file")));
            } else if of_controller.get("auth_url").is_none() {
                return Err(unusable(&path, "its [Global] section has no auth-url"));
            }
        }
        if let Some(cloud) = &cloud {
            let path = file.map(PathBuf::from).or_else(|| usual_file(variables, "clouds"));
            let path = path.ok_or_else(|| {
                Unknown::new(format!("there is no clouds.yaml to find the cloud {cloud} in"))
            })?;
            config = Self::of_clouds_file(&path, cloud)?
                .ok_or_else(|| unusable(&path, format!("it has no cloud {cloud}")))?;
            if let Some(path) = variables
                .get("OS_CLIENT_SECURE_FILE")
                .map(PathBuf::from)
                .or_else(|| usual_file(variables, "secure"))
            {
                config.0.extend(Self::of_clouds_file(&path, cloud)?.unwrap_or_default().0);
            }
        }
        config.overlay(of_controller);
        config.overlay(Self::of(|key, _| variables.get(&format!("OS_{}", key.to_uppercase()))));
        Ok(config)
    }

    /// `get` is given both names of each setting.
    fn of(get: impl Fn(&str, &str) -> Option<String>) -> Self {
        let older = ALIASES.iter().filter_map(|(old, key)| Some((*key, get(old, old)?)));
        let current = KEYS.iter().filter_map(|(key, other)| Some((*key, get(key, other)?)));
        Self(older.chain(current).filter(|(_, value)| !value.is_empty()).collect())
    }

    fn of_clouds_file(path: &Path, cloud: &str) -> Result<Option<Self>, Unknown> {
        #[derive(serde::Deserialize)]
        struct File {
            clouds: BTreeMap<String, Cloud>,
        }
        /// The values are read as text, so that a password of digits keeps its leading zeros.
        #[derive(serde::Deserialize)]
        struct Cloud {
            #[serde(default)]
            auth: BTreeMap<String, Option<String>>,
            #[serde(flatten)]
            rest: BTreeMap<String, Value>,
        }
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let file: File =
            serde_saphyr::from_str_with_options(&text::decode(&read(path)?), options).map_err(|error| {
                let line = error.location().map(|at| format!(" (line {})", at.line())).unwrap_or_default();
                unusable(path, format!("it is not YAML with a mapping of clouds{line}"))
            })?;
        Ok(file.clouds.get(cloud).map(|Cloud { auth, rest }| {
            Self::of(|key, _| match key {
                "insecure" => (rest.get("verify") == Some(&json!(false))
                    || rest.get(key) == Some(&json!(true)))
                .then(|| "true".into()),
                _ => auth.get(key).cloned().flatten().or_else(|| rest.get(key)?.as_str().map(str::to_owned)),
            })
        }))
    }

    /// A source that names its own user or credential replaces the earlier one's, so that cloudhold can use the
    /// controller's file with an identity of its own.
    fn overlay(&mut self, later: Self) {
        const IDENTITY: [&str; 4] =
            ["user_id", "username", "application_credential_id", "application_credential_name"];
        if IDENTITY.iter().any(|key| later.0.contains_key(key)) {
            let is_secret_or_name = |key: &str| {
                ["user_id", "username", "password", "application_", "trust"]
                    .iter()
                    .any(|it| key.starts_with(it))
            };
            self.0.retain(|key, _| !is_secret_or_name(key));
        }
        if ["project_id", "project_name"].iter().any(|key| later.0.contains_key(key)) {
            self.0.retain(|key, _| !["project_id", "project_name"].contains(key));
        }
        self.0.extend(later.0);
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn secrets(&self) -> Vec<&str> {
        ["password", "trustee_password", "application_credential_secret"]
            .iter()
            .filter_map(|key| self.get(key))
            .collect()
    }

    pub fn tls(&self) -> Result<Tls, Unknown> {
        let file = |key| self.get(key).map(|path| read(Path::new(path))).transpose();
        let (certificate, key) = (file("cert")?, file("key")?);
        Ok(Tls {
            roots: file("cacert")?,
            keeps_system_roots: true,
            insecure: self.get("insecure").is_some_and(is_true),
            identity: certificate
                .map(|certificate| [certificate, b"\n".into(), key.unwrap_or_default()].concat()),
        })
    }

    /// The body of Keystone's `POST /auth/tokens`.
    pub fn token_request(&self) -> Result<Value, Unknown> {
        let lacks = |what| Unknown::new(format!("the OpenStack credentials have no {what}"));
        let user = || match (self.get("user_id"), self.get("username")) {
            (Some(id), _) => Ok(json!({"id": id})),
            (None, Some(name)) => Ok(json!({"name": name, "domain": self.domain("user")})),
            (None, None) => Err(lacks("user name")),
        };
        if let Some(secret) = self.get("application_credential_secret") {
            let credential =
                match (self.get("application_credential_id"), self.get("application_credential_name")) {
                    (Some(id), _) => json!({"id": id, "secret": secret}),
                    (None, Some(name)) => json!({"name": name, "user": user()?, "secret": secret}),
                    (None, None) => return Err(lacks("application credential id")),
                };
            // It is for one project, and Keystone refuses a request that names one.
            return Ok(
                json!({"auth": {"identity": {"methods": ["application_credential"], "application_credential": credential}}}),
            );
        }
        let password = self.get("trustee_password").or(self.get("password"));
        let password = password.ok_or_else(|| lacks("password or application credential"))?;
        let mut user = self.get("trustee_id").map_or_else(user, |id| Ok(json!({"id": id})))?;
        user["password"] = password.into();
        let scope = match (self.get("trust_id"), self.get("project_id"), self.get("project_name")) {
            (Some(id), ..) => json!({"OS-TRUST:trust": {"id": id}}),
            (None, Some(id), _) => json!({"project": {"id": id}}),
            (None, None, Some(name)) => json!({"project": {"name": name, "domain": self.domain("project")}}),
            (None, None, None) => return Err(lacks("project")),
        };
        Ok(
            json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope}}),
        )
    }

    fn domain(&self, of: &str) -> Value {
        let keys = [
            (format!("{of}_domain_id"), "id"),
            (format!("{of}_domain_name"), "name"),
            ("domain_id".into(), "id"),
            ("domain_name".into(), "name"),
        ];
        keys.iter()
            .find_map(|(key, field)| Some(json!({*field: self.get(key)?})))
            .unwrap_or(json!({"id": "default"}))
    }
}

fn is_true(text: &str) -> bool {
    ["true", "yes", "on", "1"].iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// Where OpenStack's own tools look.
fn usual_file(variables: &Variables, stem: &str) -> Option<PathBuf> {
    let home =
        variables.get("XDG_CONFIG_HOME").or(variables.get("HOME").map(|home| format!("{home}/.config")));
    let folders = [".".to_owned()]
        .into_iter()
        .chain(home.map(|it| format!("{it}/openstack")))
        .chain(["/etc/openstack".into()]);
    folders
        .flat_map(|folder| ["yaml", "yml"].map(|end| PathBuf::from(format!("{folder}/{stem}.{end}"))))
        .find(|it| it.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(variable: &str, content: &[u8], more: &[(&str, &str)]) -> Result<Config, Unknown> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        let all = [(variable, file.path().to_str().unwrap())].into_iter().chain(more.iter().copied());
        Config::load(&all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    const CLOUD_CONF: &str = "; for c1\n[global]\nAuth-URL = https://keystone/v3 # main\nuser-id=u\npassword = \"a#b; \\\"c\\\\\"\ntrust-id=t\n[LoadBalancerClass \"x\"]\nregion=no\n";

    #[test]
    fn a_cloud_conf_reads_as_the_controller_reads_it_however_it_was_saved() {
        for text in [CLOUD_CONF.to_owned(), format!("\u{feff}{}", CLOUD_CONF.replace('\n', "\r\n"))] {
            let config = load(CLOUD_CONF_VARIABLE, text.as_bytes(), &[]).unwrap();
            let read = ["auth_url", "password", "region_name"].map(|key| config.get(key));
            assert_eq!(read, [Some("https://keystone/v3"), Some("a#b; \"c\\"), None]);
        }
    }

    #[test]
    fn an_identity_in_the_variables_replaces_the_controllers_trust() {
        let own = [("OS_USERNAME", "me"), ("OS_PASSWORD", "p"), ("OS_TENANT_NAME", "shop")];
        let request =
            load(CLOUD_CONF_VARIABLE, CLOUD_CONF.as_bytes(), &own).unwrap().token_request().unwrap();
        assert_eq!(request["auth"]["identity"]["password"]["user"]["name"], "me");
        assert_eq!(request["auth"]["scope"]["project"]["name"], "shop");
    }

    #[test]
    fn a_password_of_digits_stays_as_it_was_written() {
        let text = b"clouds:\n  lab:\n    verify: false\n    auth: {password: 007, project_id: 12e3}\n";
        let config = load("OS_CLIENT_CONFIG_FILE", text, &[("OS_CLOUD", "lab")]).unwrap();
        assert_eq!(
            ["password", "project_id", "insecure"].map(|key| config.get(key)),
            ["007", "12e3", "true"].map(Some)
        );
    }

    #[test]
    fn an_error_names_the_line_and_quotes_no_secret() {
        for (variable, text) in [
            ("OS_CLIENT_CONFIG_FILE", "clouds:\n  lab: hunter2\n"),
            (CLOUD_CONF_VARIABLE, "[Global\npassword=hunter2"),
        ] {
            let cause = load(variable, text.as_bytes(), &[("OS_CLOUD", "lab")]).err().unwrap().cause;
            assert!(cause.contains("(line ") && !cause.contains("hunter2"), "{cause}");
        }
    }
}
