//! A command from the config, and what decides whose credential it prints.

use std::path::{Path, PathBuf};

use crate::{Error, Hasher, Kind, Result, os, text};

/// Variables that differ between shells, terminals, CI steps and callers, and never say who you
/// are. `docs/sources/command.md` lists them too.
const NOISE: &str = "_ SHLVL PWD OLDPWD PATH PS1 PS2 PS4 PROMPT* RPROMPT HIST* LESS* PAGER MANPAGER EDITOR VISUAL \
    LANG LANGUAGE LC_* LS_COLORS LSCOLORS COMP_* BASH_FUNC_* ZSH* STARSHIP_* ATUIN_* DIRENV_* __* \
    TERM TERM_* TERMINFO* COLORTERM COLORFGBG COLUMNS LINES NO_COLOR CLICOLOR* TTY GPG_TTY WINDOW WINDOWID STY \
    TMUX TMUX_* ZELLIJ* ITERM_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* KONSOLE_* GNOME_TERMINAL_* VTE_* WT_* VSCODE_* \
    SSH_CLIENT SSH_CONNECTION SSH_TTY XDG_SESSION_* XDG_VTNR SECURITYSESSIONID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID \
    GITHUB_ACTION GITHUB_ACTION_* GITHUB_ENV GITHUB_OUTPUT GITHUB_PATH GITHUB_STATE GITHUB_STEP_SUMMARY \
    SYSTEM_TASK* TASK_DISPLAYNAME \
    KUBERNETES_EXEC_INFO PLUGIN_CLIENT_CERT PLUGIN_*_PORT PLUGIN_PROTOCOL_VERSIONS PLUGIN_UNIX_SOCKET_* \
    TF_PLUGIN_MAGIC_COOKIE GIT_EXEC_PATH GIT_PREFIX FRESHCRED_*";

#[derive(Clone, Debug)]
pub struct Program {
    /// A bare name to look up in `PATH`, or an absolute path.
    pub name: PathBuf,
    pub arguments: Vec<String>,
    /// Where it runs: the config's folder, or with `None` the caller's.
    pub folder: Option<PathBuf>,
    pub vary: Vary,
}

/// What else a command's answer depends on.
#[derive(Clone, Debug, Default)]
pub struct Vary {
    /// Patterns of variable names. `None` is every variable but the noise.
    pub env: Option<Vec<String>>,
    pub files: Vec<PathBuf>,
}

impl Program {
    /// The file name alone: arguments may hold secrets, so no message shows them.
    pub fn label(&self) -> String {
        self.name.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn locate(&self) -> Result<PathBuf> {
        os::find_program(&self.name).ok_or_else(|| {
            Error::new(
                Kind::Absent,
                format!("there is no program `{}` that can be run", self.name.display()),
            )
            .hint("install it, or give its full path")
        })
    }

    pub fn identify(&self, key: &mut Hasher) -> Result<()> {
        key.add(self.locate()?.as_os_str().as_encoded_bytes());
        self.arguments.iter().for_each(|argument| key.add(argument));

        let names_a_file =
            |argument: &String| Path::new(argument).is_relative() && Path::new(argument).is_file();
        let current = || self.arguments.iter().any(names_a_file).then(std::env::current_dir)?.ok();
        key.add(
            self.folder.clone().or_else(current).unwrap_or_default().as_os_str().as_encoded_bytes(),
        );

        let mut variables: Vec<_> =
            os::vars().filter(|(name, _)| self.vary.counts(&name.to_string_lossy())).collect();
        variables.sort();
        for (name, value) in variables {
            key.add(name.as_encoded_bytes());
            key.add(value.as_encoded_bytes());
        }
        for path in &self.vary.files {
            key.add(os::read_bytes(path)?.unwrap_or_default());
        }
        // The plugin itself reports an account file that cannot be read.
        for path in self.account_files() {
            key.add(os::read_bytes(&path).ok().flatten().unwrap_or_default());
        }
        Ok(())
    }

    /// The files in which well-known plugins note the account in use. Their token caches are
    /// left out: those change with every run.
    fn account_files(&self) -> Vec<PathBuf> {
        let path = |variable: &str, default: &str| {
            os::var(variable)
                .map(PathBuf::from)
                .unwrap_or_else(|| os::home().unwrap_or_default().join(default))
        };
        match self.name.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default() {
            "aws" | "aws-iam-authenticator" | "aws-vault" => {
                vec![
                    path("AWS_CONFIG_FILE", ".aws/config"),
                    path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
                ]
            }
            "gcloud" | "gke-gcloud-auth-plugin" => {
                let folder = os::gcloud_folder();
                let active = os::var("CLOUDSDK_ACTIVE_CONFIG_NAME")
                    .or_else(|| os::read_text(&folder.join("active_config")).ok().flatten())
                    .unwrap_or_else(|| "default".to_owned());
                vec![
                    folder.join("active_config"),
                    folder.join(format!("configurations/config_{}", active.trim())),
                    path("GOOGLE_APPLICATION_CREDENTIALS", ""),
                    folder.join("application_default_credentials.json"),
                ]
            }
            "az" | "kubelogin" => {
                vec![path("AZURE_CONFIG_DIR", ".azure").join("azureProfile.json")]
            }
            _ => Vec::new(),
        }
    }
}

impl Vary {
    fn counts(&self, name: &str) -> bool {
        match &self.env {
            Some(patterns) => patterns.iter().any(|pattern| text::glob(pattern, name)),
            None => !NOISE.split(' ').any(|pattern| {
                pattern.as_bytes().first() == name.as_bytes().first() && text::glob(pattern, name)
            }),
        }
    }
}
