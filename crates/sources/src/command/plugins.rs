//! What is known of the common exec plugins, from each one's source: where it keeps its login, and
//! which variables decide whose credential it prints. `docs/reference/sources/command.md` has the same table.

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use freshcred_core::{Environment, Program, ProgramFacts, SessionFile, os};

use crate::google::gcloud_folder;

/// The variables that say where any program's files are.
const FOLDER_VARIABLES: &str = "HOME USERPROFILE APPDATA XDG_CONFIG_HOME";

const AZURE_VARIABLES: &str = "AZURE_* AAD_* ARM_* AZD_* AZURESUBSCRIPTION_* ACTIONS_ID_TOKEN_* \
    SYSTEM_ACCESSTOKEN SYSTEM_OIDCREQUESTURI IDENTITY_* MSI_* IMDS_ENDPOINT KUBECACHEDIR";

/// One plugin, as it is called with these arguments and variables.
#[derive(Default)]
pub struct Plugin {
    /// See [`ProgramFacts::account_files`]. They are in the cache key, so a plugin's list must never change.
    account_files: Vec<PathBuf>,
    /// Patterns for the files that a login or a logout changes.
    session_files: Vec<PathBuf>,
    /// Its own cache, which it rewrites at every run, and which a person removes to log in again.
    own_cache: Option<PathBuf>,
    /// `None` if it may run another program, which could read any variable.
    variables: Option<&'static str>,
    /// It keeps its login in the system's keyring, so a logout cannot be seen.
    pub uses_keyring: bool,
}

impl Plugin {
    /// Looks a program up by its name and arguments. `None` if it is not a known plugin.
    pub fn of(name: &Path, arguments: &[String], env: &dyn Environment) -> Option<Self> {
        let call = Call { arguments, env };
        let is_oidc_login = call.flag(&["--oidc-issuer-url"]).is_some();
        Some(match name.file_stem()?.to_str()? {
            "aws" | "aws-iam-authenticator" => call.aws(),
            "aws-vault" => {
                let mut aws = call.aws();
                let keys = call.path(&["--file-dir"], &["AWS_VAULT_FILE_DIR"], ".awsvault/keys");
                aws.session_files.push(keys.join("*"));
                let backend = call.setting(&["--backend"], &["AWS_VAULT_BACKEND"]);
                let uses_keyring = backend.is_none_or(|backend| backend != Path::new("file"));
                Self { variables: None, uses_keyring, ..aws }
            }
            "gcloud" | "gke-gcloud-auth-plugin" => call.gcloud(),
            "kubelogin" if is_oidc_login => {
                Self { account_files: call.az().account_files, ..call.oidc_login() }
            }
            "kubectl-oidc_login" => call.oidc_login(),
            "kubectl" if arguments.first().is_some_and(|first| first == "oidc-login") => {
                call.oidc_login()
            }
            "az" => call.az(),
            "kubelogin" => call.azure_kubelogin(),
            "tsh" => call.tsh(),
            "doctl" => call.doctl(),
            "oci" => call.oci(),
            "rancher" => call.rancher(),
            "pinniped" => call.pinniped(),
            _ => return None,
        })
    }

    /// What its session files hold now. A relative path starts at `folder`, or the current one.
    pub(super) fn session(&self, folder: Option<&Path>) -> Vec<SessionFile> {
        let whole =
            |path: &PathBuf| std::path::absolute(folder.unwrap_or(".".as_ref()).join(path)).ok();
        let contents = self.session_files.iter().filter_map(whole).map(SessionFile::content);
        contents.chain(self.own_cache.iter().filter_map(whole).map(SessionFile::presence)).collect()
    }
}

/// What goes into the cache key of a program that was found at `path`.
pub(crate) fn facts(program: &Program, path: &Path, env: &dyn Environment) -> ProgramFacts {
    let plugin = Plugin::of(&program.name, &program.arguments, env).unwrap_or_default();
    let variables = match plugin.variables {
        Some(own) if !is_script(path) => Some([FOLDER_VARIABLES, own]),
        _ => None,
    };
    ProgramFacts { account_files: plugin.account_files, variables }
}

/// A script may be somebody's own wrapper under the plugin's name, and read any variable.
fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    !is_read || start == *b"#!" || path.extension().is_some_and(|ending| ending != "exe")
}

struct Call<'a> {
    arguments: &'a [String],
    env: &'a dyn Environment,
}

/// One method for each known plugin.
impl Call<'_> {
    fn aws(&self) -> Plugin {
        let account_files = vec![
            self.path(&[], &["AWS_CONFIG_FILE"], ".aws/config"),
            self.path(&[], &["AWS_SHARED_CREDENTIALS_FILE"], ".aws/credentials"),
        ];
        let has_process = |path: &PathBuf| {
            os::read_text(path)
                .ok()
                .flatten()
                .is_some_and(|text| text.contains("credential_process"))
        };
        let mut session_files = vec![
            self.home(".aws/sso/cache/*"),
            self.path(&[], &["AWS_LOGIN_CACHE_DIRECTORY"], ".aws/login/cache").join("*"),
        ];
        session_files.extend(self.env.path("AWS_WEB_IDENTITY_TOKEN_FILE"));
        let variables =
            if account_files.iter().any(has_process) { None } else { Some("AWS_* BOTO_CONFIG") };
        Plugin { account_files, session_files, variables, ..Plugin::default() }
    }

    fn gcloud(&self) -> Plugin {
        let folder = gcloud_folder(self.env);
        // gcloud itself refuses a name that is not text.
        let active = self
            .env
            .var("CLOUDSDK_ACTIVE_CONFIG_NAME")
            .unwrap_or_default()
            .or_else(|| os::read_text(&folder.join("active_config")).ok().flatten());
        let active = active.as_deref().unwrap_or("default").trim();
        let listed = self.env.var_os("KUBECONFIG").unwrap_or_default();
        let kubeconfig = std::env::split_paths(&listed).find(|path| path.is_file());
        let kubeconfig = kubeconfig.unwrap_or_else(|| self.home(".kube/config"));
        let runs_others = self.env.is_set("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES");
        Plugin {
            account_files: vec![
                folder.join("active_config"),
                folder.join(format!("configurations/config_{active}")),
                self.path(&[], &["GOOGLE_APPLICATION_CREDENTIALS"], ""),
                folder.join("application_default_credentials.json"),
            ],
            session_files: vec![folder.join("legacy_credentials/*/adc.json")],
            own_cache: Some(kubeconfig.with_file_name("gke_gcloud_auth_plugin_cache")),
            // Workload identity federation can start from AWS keys.
            variables: if runs_others { None } else { Some("CLOUDSDK_* GOOGLE_* GCE_* AWS_*") },
            uses_keyring: false,
        }
    }

    fn az(&self) -> Plugin {
        let profile = self.path(&[], &["AZURE_CONFIG_DIR"], ".azure").join("azureProfile.json");
        Plugin {
            account_files: vec![profile],
            variables: Some(AZURE_VARIABLES),
            ..Plugin::default()
        }
    }

    fn azure_kubelogin(&self) -> Plugin {
        let flags = ["--cache-dir", "--token-cache-dir"];
        let mut session_files = vec![
            self.path(&flags, &["KUBECACHEDIR"], ".kube/cache/kubelogin").join("*"),
            self.path(&[], &["AZD_CONFIG_DIR"], ".azd").join("auth.json"),
        ];
        session_files
            .extend(self.setting(&["--federated-token-file"], &["AZURE_FEDERATED_TOKEN_FILE"]));
        Plugin { session_files, ..self.az() }
    }

    /// int128's kubelogin.
    fn oidc_login(&self) -> Plugin {
        let usual = || self.path(&[], &["KUBECACHEDIR"], ".kube/cache").join("oidc-login");
        let folder = self.setting(&["--token-cache-dir"], &[]).unwrap_or_else(usual);
        Plugin {
            session_files: vec![folder.join("*")],
            variables: Some("KUBECACHEDIR OIDC_*"),
            uses_keyring: matches!(self.flag(&["--token-cache-storage"]), Some("keyring" | "auto")),
            ..Plugin::default()
        }
    }

    fn tsh(&self) -> Plugin {
        let folder = self.path(&[], &["TELEPORT_HOME"], ".tsh");
        let mut files = vec![folder.join("current-profile"), folder.join("keys/*/*")];
        files.extend(self.setting(&["--identity", "-i"], &["TELEPORT_IDENTITY_FILE"]));
        Plugin { session_files: files, variables: Some("TELEPORT_* TSH_*"), ..Plugin::default() }
    }

    fn doctl(&self) -> Plugin {
        let folder = os::native_settings_home(self.env).unwrap_or_default().join("doctl");
        let config = self.setting(&["--config", "-c"], &["DIGITALOCEAN_CONFIG"]);
        let config = config.unwrap_or_else(|| folder.join("config.yaml"));
        let session_files = vec![config, folder.join("cache/exec-credential/*")];
        Plugin { session_files, variables: Some("DIGITALOCEAN_*"), ..Plugin::default() }
    }

    fn oci(&self) -> Plugin {
        let session_files = vec![
            self.path(
                &["--config-file"],
                &["OCI_CLI_CONFIG_FILE", "OCI_CONFIG_FILE"],
                ".oci/config",
            ),
            self.path(&["--cli-rc-file"], &["OCI_CLI_RC_FILE"], ".oci/oci_cli_rc"),
            self.home(".oci/sessions/*/token"),
        ];
        Plugin { session_files, variables: Some("OCI_*"), ..Plugin::default() }
    }

    fn rancher(&self) -> Plugin {
        let folder = self.path(&["--config", "-c"], &["RANCHER_CONFIG_DIR"], ".rancher");
        let session_files = vec![folder.join("cli2.json")];
        Plugin { session_files, variables: Some("RANCHER_* CATTLE_*"), ..Plugin::default() }
    }

    fn pinniped(&self) -> Plugin {
        let file = |flag, name| {
            let folder = self.env.path("XDG_CONFIG_HOME").unwrap_or_else(|| self.home(".config"));
            self.setting(&[flag], &[]).unwrap_or_else(|| folder.join("pinniped").join(name))
        };
        Plugin {
            session_files: vec![file("--session-cache", "sessions.yaml")],
            own_cache: Some(file("--credential-cache", "credentials.yaml")),
            variables: if self.flag(&["--token-env"]).is_some() {
                None
            } else {
                Some("PINNIPED_*")
            },
            ..Plugin::default()
        }
    }
}

/// Reading a plugin's settings as it does itself.
impl Call<'_> {
    /// The last value of a flag, given as `--flag VALUE` or `--flag=VALUE`.
    fn flag(&self, names: &[&str]) -> Option<&str> {
        let mut found = None;
        for (position, word) in self.arguments.iter().enumerate() {
            match word.split_once('=') {
                Some((name, value)) if names.contains(&name) => found = Some(value),
                None if names.contains(&word.as_str()) => {
                    found = self.arguments.get(position + 1).map(String::as_str);
                }
                _ => {}
            }
        }
        found
    }

    /// A path from a flag, or else from the first of `variables` that is set.
    fn setting(&self, flags: &[&str], variables: &[&str]) -> Option<PathBuf> {
        let Some(flag) = self.flag(flags) else {
            return variables.iter().find_map(|name| self.env.path(name));
        };
        Some(flag.strip_prefix("~/").map_or_else(|| flag.into(), |below| self.home(below)))
    }

    /// As [`Self::setting`], with a default below the home folder.
    fn path(&self, flags: &[&str], variables: &[&str], default: &str) -> PathBuf {
        self.setting(flags, variables).unwrap_or_else(|| self.home(default))
    }

    fn home(&self, below: &str) -> PathBuf {
        self.env.home().unwrap_or_default().join(below)
    }
}
