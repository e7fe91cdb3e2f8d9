//! What is known of the common exec plugins, from each one's source: where it keeps its login, and
//! which variables decide whose credential it prints. `docs/reference/sources/command.md` lists the variables too.

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use freshcred_core::{Environment, Program, ProgramFacts, SessionFile, expand_home, os};

use super::variables;
use crate::aws::profile_list;
use crate::google::gcloud_folder;
use crate::homes;

/// The variables that say where any program's files are.
const FOLDER_VARIABLES: &str = "HOME USERPROFILE HOMEDRIVE HOMEPATH APPDATA XDG_CONFIG_HOME";

const AZURE_VARIABLES: &str = "AZURE_* AAD_* ARM_* AZD_* AZURESUBSCRIPTION_* ACTIONS_ID_TOKEN_* \
    SYSTEM_ACCESSTOKEN SYSTEM_OIDCREQUESTURI IDENTITY_* MSI_* IMDS_ENDPOINT KUBECACHEDIR";

/// One plugin, as it is called with these arguments and variables.
#[derive(Default)]
pub struct Plugin {
    /// See [`ProgramFacts::account_files`]. They are in the cache key, so prefer `session_files`.
    account_files: Vec<PathBuf>,
    /// Patterns for the files that a login or a logout changes.
    session_files: Vec<PathBuf>,
    /// Its own cache, which it rewrites at every run, and which a person removes to log in again.
    own_cache: Option<PathBuf>,
    /// `None` if it may run another program, which could read any variable.
    variables: Option<&'static str>,
    /// The AWS profiles that it may use. Empty if no profile has a `credential_process`.
    aws_profiles: Vec<PathBuf>,
    /// It can log in with the identity of the machine that it runs on.
    may_use_machine: bool,
    /// It keeps its login in no file, but for example in a keyring, so a logout cannot be seen.
    pub hides_login: bool,
}

impl Plugin {
    /// Looks a program up by its name and arguments. `None` if it is not a known plugin.
    pub fn of(name: &Path, arguments: &[String], env: &dyn Environment) -> Option<Self> {
        let call = Call { arguments, env };
        let is_oidc_login = call.flag(&["--oidc-issuer-url"]).is_some();
        Some(match name.file_stem()?.to_str()? {
            "aws" => call.aws(),
            "aws-iam-authenticator" => call.aws_iam_authenticator(),
            "aws-vault" => {
                let mut aws = call.aws();
                let keys = call.path(&["--file-dir"], &["AWS_VAULT_FILE_DIR"], ".awsvault/keys");
                aws.session_files.push(keys.join("*"));
                let backend = call.setting(&["--backend"], &["AWS_VAULT_BACKEND"]);
                let hides_login = backend.is_none_or(|backend| backend != Path::new("file"));
                Self { variables: None, aws_profiles: Vec::new(), hides_login, ..aws }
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

    /// The files and folders in which it keeps its login.
    pub fn login_files(&self) -> impl Iterator<Item = PathBuf> {
        let all =
            self.account_files.iter().chain(&self.session_files).filter(|path| path.is_absolute());
        all.map(|path| {
            path.iter().take_while(|part| !part.as_encoded_bytes().contains(&b'*')).collect()
        })
    }

    /// Whether its keys come from a `credential_process`, which may give another user's at any time.
    pub(super) fn runs_process(&self, env: &dyn Environment) -> bool {
        if self.aws_profiles.is_empty() {
            return false;
        }
        let Ok(profiles) = profile_list::read(env) else { return true };
        let mut processes = profiles.iter().filter(|profile| profile.runs_process);
        processes.any(|profile| self.aws_profiles.iter().any(|name| *name == profile.name))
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
    let variables = plugin.variables.filter(|_| !is_wrapper(path));
    let mut facts = ProgramFacts {
        variables: variables.map(|own| [FOLDER_VARIABLES, own]),
        depends_on_folder: plugin.session_files.iter().any(|path| path.is_relative()),
        account_files: plugin.account_files,
        others: Vec::new(),
    };
    // With a list of variables, the user has said what decides.
    if program.vary.env.is_some() {
        return facts;
    }
    if plugin.may_use_machine {
        facts.others.push(("the machine", os::machine().into()));
    }
    if variables.is_none() {
        facts.depends_on_folder = true;
        facts.others.extend(variables::chosen_path(env).map(|path| ("PATH", path)));
        // It may ask freshcred. A config's own command is told apart by that config's folder.
        if program.folder.is_none() {
            let name = "FRESHCRED_CONFIG";
            facts.others.extend(env.var_os(name).map(|config| (name, config)));
        }
    }
    facts
}

/// Whether something else may stand under the plugin's name, and read any variable or file: a script,
/// or a link to a version manager such as mise.
fn is_wrapper(path: &Path) -> bool {
    let mut start = [0; 2];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    // kubelogin is installed under two names.
    let is_shim = path.read_link().is_ok_and(|target| {
        target.file_name() != path.file_name() && !target.ends_with("kubelogin")
    });
    let is_script = start == *b"#!" || path.extension().is_some_and(|ending| ending != "exe");
    !is_read || is_shim || is_script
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
            self.path(&[], &["BOTO_CONFIG"], ".boto"),
        ];
        session_files.extend(self.paths(&[
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            "AWS_CREDENTIAL_FILE",
        ]));
        let has_process = account_files.iter().any(has_process);
        let aws_profiles = match self.flag(&["--profile"]) {
            _ if !has_process => Vec::new(),
            Some(name) => vec![name.into()],
            // Clients disagree on which of the two variables wins.
            None => match self.paths(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]) {
                named if named.is_empty() => vec!["default".into()],
                named => named,
            },
        };
        Plugin {
            account_files,
            session_files,
            variables: if has_process { None } else { Some("AWS_* BOTO_CONFIG") },
            aws_profiles,
            may_use_machine: true,
            ..Plugin::default()
        }
    }

    fn aws_iam_authenticator(&self) -> Plugin {
        let mut plugin = self.aws();
        plugin.session_files.extend(self.setting(&["--config", "-c"], &[]));
        let variables = "AWS_* DEFAULT_ROLE KUBERNETES_AWS_AUTHENTICATOR_*";
        Plugin { variables: plugin.variables.and(Some(variables)), ..plugin }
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
        let home = || homes::find(homes::kubectl, self.env).unwrap_or_default();
        let kubeconfig = kubeconfig.unwrap_or_else(|| home().join(".kube/config"));
        let runs_others = self.env.is_set("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES");
        let mut session_files = vec![folder.join("legacy_credentials/*/adc.json")];
        session_files.extend(
            self.paths(&[
                "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
                "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
            ]),
        );
        session_files.extend(self.setting(&["--access-token-file"], &[]));
        let named = self.flag(&["--configuration"]);
        session_files
            .extend(named.map(|name| folder.join(format!("configurations/config_{name}"))));
        Plugin {
            account_files: vec![
                folder.join("active_config"),
                folder.join(format!("configurations/config_{active}")),
                self.path(&[], &["GOOGLE_APPLICATION_CREDENTIALS"], ""),
                folder.join("application_default_credentials.json"),
            ],
            session_files,
            own_cache: Some(kubeconfig.with_file_name("gke_gcloud_auth_plugin_cache")),
            // Workload identity federation can start from AWS keys.
            variables: if runs_others { None } else { Some("CLOUDSDK_* GOOGLE_* GCE_* AWS_*") },
            may_use_machine: true,
            hides_login: runs_others,
            aws_profiles: Vec::new(),
        }
    }

    fn az(&self) -> Plugin {
        let profile = self.path(&[], &["AZURE_CONFIG_DIR"], ".azure").join("azureProfile.json");
        Plugin {
            account_files: vec![profile],
            variables: Some(AZURE_VARIABLES),
            may_use_machine: true,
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
            hides_login: self.flag(&["--token-cache-storage"]).is_some_and(|kind| kind != "disk"),
            ..Plugin::default()
        }
    }

    fn tsh(&self) -> Plugin {
        let folder = self.path(&[], &["TELEPORT_HOME"], ".tsh");
        let mut files =
            vec![folder.join("current-profile"), folder.join("*.yaml"), folder.join("keys/*/*")];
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
        Plugin {
            session_files,
            variables: Some("OCI_*"),
            may_use_machine: true,
            ..Plugin::default()
        }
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
        Some(expand_home(flag, self.env).unwrap_or_else(|| flag.into()))
    }

    /// As [`Self::setting`], with a default below the home folder.
    fn path(&self, flags: &[&str], variables: &[&str], default: &str) -> PathBuf {
        self.setting(flags, variables).unwrap_or_else(|| self.home(default))
    }

    /// The paths in those of `variables` that are set.
    fn paths(&self, variables: &[&str]) -> Vec<PathBuf> {
        variables.iter().filter_map(|name| self.env.path(name)).collect()
    }

    fn home(&self, below: &str) -> PathBuf {
        self.env.home().unwrap_or_default().join(below)
    }
}
