//! The CLI config of Terraform and OpenTofu.

use std::fs;
use std::path::{Path, PathBuf};

use freshcred_core::{Result, os};

use crate::app::from_user;
use crate::dotfile::{Dotfile, Format};

pub(crate) const HELPER: &str = "terraform-credentials-freshcred";
pub(crate) const BLOCK: &str = "credentials_helper";
pub(crate) const NAME: &str = "freshcred";
pub(crate) const DROP_IN: &str = "freshcred.tfrc";

pub(crate) struct CliConfig {
    /// Every file that is read. A new helper goes in the first.
    pub(crate) files: Vec<Dotfile>,
    /// Whether a variable names the only file.
    pub(crate) is_named: bool,
    pub(crate) folder: PathBuf,
}

impl CliConfig {
    pub(crate) fn open() -> Result<Self> {
        let (main, folder) = os::terraform_paths().ok_or_else(super::no_home)?;
        let named = os::var("TF_CLI_CONFIG_FILE").or_else(|| os::var("TERRAFORM_CONFIG"));
        let paths = match &named {
            Some(path) => vec![from_user(Path::new(path))?],
            None => {
                let drop_ins = drop_ins(&folder);
                let own = os::home().map(|home| home.join(".tofurc"));
                // OpenTofu looks in its folder only if the home has neither file.
                let has_one = main.exists() || own.as_ref().is_some_and(|path| path.exists());
                let tofu = tofu_folder().filter(|_| !has_one).map(|at| at.join("tofurc")).or(own);
                [folder.join(DROP_IN), main].into_iter().chain(tofu).chain(drop_ins).collect()
            }
        };
        let mut files = Vec::<Dotfile>::new();
        for path in paths {
            let file = Dotfile::open(&path, Format::Hcl)?;
            if !files.iter().any(|other| other.target == file.target) {
                files.push(file);
            }
        }
        Ok(Self { files, is_named: named.is_some(), folder })
    }

    /// Each helper's name, and the index of its file.
    pub(crate) fn helpers(&self) -> Vec<(String, usize)> {
        let of_file = |(index, file): (usize, &Dotfile)| -> Vec<_> {
            let helpers = file.value()[BLOCK].as_object().into_iter().flatten();
            helpers.map(|(name, _)| (name.clone(), index)).collect()
        };
        self.files.iter().enumerate().flat_map(of_file).collect()
    }

    pub(crate) fn plugins(&self) -> PathBuf {
        self.folder.join("plugins")
    }

    /// The helper, if it is where Terraform looks and can be run. Its name may end in a version.
    pub(crate) fn installed(&self) -> Option<PathBuf> {
        let top = listing(&self.plugins());
        let below: Vec<_> = top.iter().flat_map(|folder| listing(folder)).collect();
        top.into_iter().chain(below).find(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(HELPER))
                && os::find_program(path).is_some()
        })
    }
}

/// The files that OpenTofu reads only while Terraform's folder does not exist.
pub(crate) fn tofu_drop_ins() -> Vec<PathBuf> {
    tofu_folder().map(|folder| drop_ins(&folder)).unwrap_or_default()
}

fn tofu_folder() -> Option<PathBuf> {
    Some(os::absolute_var("XDG_CONFIG_HOME")?.join("opentofu"))
}

fn drop_ins(folder: &Path) -> Vec<PathBuf> {
    let is_read = |name: &str| name.ends_with(".tfrc") || name.ends_with(".tfrc.json");
    listing(folder).into_iter().filter(|path| is_read(&path.to_string_lossy())).collect()
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
