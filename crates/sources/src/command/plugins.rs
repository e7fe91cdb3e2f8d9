//! What decides, beyond its arguments, whose credential a well-known program prints.

use std::path::PathBuf;

use freshcred_core::{Environment, Program, os, text};

use crate::google::gcloud_folder;

/// Variables that differ between shells, terminals, CI steps and callers, and never say who you
/// are. `docs/sources/command.md` lists them too.
const IGNORED: &str = "_ SHLVL PWD OLDPWD PATH PS1 PS2 PS4 PROMPT* RPROMPT HIST* LESS* PAGER MANPAGER EDITOR VISUAL \
    LANG LANGUAGE LC_* LS_COLORS LSCOLORS COMP_* BASH_FUNC_* ZSH* STARSHIP_* ATUIN_* DIRENV_* __* \
    TERM TERM_* TERMINFO* COLORTERM COLORFGBG COLUMNS LINES NO_COLOR CLICOLOR* TTY GPG_TTY WINDOW WINDOWID STY \
    TMUX TMUX_* ZELLIJ* ITERM_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* KONSOLE_* GNOME_TERMINAL_* VTE_* WT_* VSCODE_* \
    SSH_CLIENT SSH_CONNECTION SSH_TTY XDG_SESSION_* XDG_VTNR SECURITYSESSIONID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID \
    GITHUB_ACTION GITHUB_ACTION_* GITHUB_ENV GITHUB_OUTPUT GITHUB_PATH GITHUB_STATE GITHUB_STEP_SUMMARY \
    SYSTEM_TASK* TASK_DISPLAYNAME \
    KUBERNETES_EXEC_INFO PLUGIN_CLIENT_CERT PLUGIN_*_PORT PLUGIN_PROTOCOL_VERSIONS PLUGIN_UNIX_SOCKET_* \
    TF_PLUGIN_MAGIC_COOKIE GIT_EXEC_PATH GIT_PREFIX FRESHCRED_*";

pub(crate) fn is_ignored_variable(name: &str) -> bool {
    IGNORED.split(' ').any(|pattern| {
        pattern.as_bytes().first() == name.as_bytes().first() && text::glob(pattern, name)
    })
}

/// The files in which a program notes the account in use. Its token cache is left out, since that
/// changes with every run.
pub(crate) fn account_files(program: &Program, env: &dyn Environment) -> Vec<PathBuf> {
    let path = |variable: &str, default: &str| match env.path(variable) {
        Some(path) => path,
        None => env.home().unwrap_or_default().join(default),
    };
    match program.name.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default() {
        "aws" | "aws-iam-authenticator" | "aws-vault" => vec![
            path("AWS_CONFIG_FILE", ".aws/config"),
            path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ],
        "gcloud" | "gke-gcloud-auth-plugin" => {
            let folder = gcloud_folder(env);
            // gcloud itself refuses a name that is not text.
            let active = env
                .var("CLOUDSDK_ACTIVE_CONFIG_NAME")
                .unwrap_or_default()
                .or_else(|| os::read_text(&folder.join("active_config")).ok().flatten());
            let active = active.as_deref().unwrap_or("default").trim();
            vec![
                folder.join("active_config"),
                folder.join(format!("configurations/config_{active}")),
                path("GOOGLE_APPLICATION_CREDENTIALS", ""),
                folder.join("application_default_credentials.json"),
            ]
        }
        "az" | "kubelogin" => vec![path("AZURE_CONFIG_DIR", ".azure").join("azureProfile.json")],
        _ => Vec::new(),
    }
}
