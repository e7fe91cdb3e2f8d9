//! A value with `as_file`: a private file that is rewritten for as long as the command runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use freshcred_core::engine::{OutputContext, Served};
use freshcred_core::{Result, SecretBytes, Value, mutex, text};

use crate::frontend::Environment;
use crate::lend::encode_files;
use crate::refresher::Sink;
use crate::shared::Run;
use crate::total_size::TotalSize;

/// All of a run's files are refreshed together, so that a key and its certificate stay a pair.
pub(crate) struct AsFiles {
    pub(crate) run: Arc<Run>,
    /// By the variable that gets the file's path.
    pub(crate) values: BTreeMap<String, Value>,
    /// Where a lender keeps them in place of files.
    pub(crate) for_borrowers: Option<Arc<Mutex<LentFiles>>>,
}

#[derive(Clone)]
pub(crate) struct LentFiles {
    /// As they are sent. All borrowers share it.
    pub(crate) line: Arc<SecretBytes>,
    /// The credentials in them that are served only while they are approved.
    pub(crate) guarded: Vec<Served>,
}

impl Default for LentFiles {
    fn default() -> Self {
        Self { line: Arc::new(encode_files(&Contents::new())), guarded: Vec::new() }
    }
}

/// Each file's content, by its variable.
pub(crate) type Contents = BTreeMap<String, SecretBytes>;

/// Writes the files, and returns the variables with their paths.
pub(crate) fn write(run: &Run, contents: &Contents) -> Result<Environment> {
    let write = |(variable, content): (&String, &SecretBytes)| {
        let name = text::escape(variable, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        // The run's own files have a dot in their names, but for its socket.
        let name = if name.eq_ignore_ascii_case("socket") { name + "-" } else { name };
        Ok((variable.clone(), run.write_file(&name, content.expose())?.into()))
    };
    contents.iter().map(write).collect()
}

impl Sink for AsFiles {
    type Content = Contents;

    fn subject(&self) -> String {
        let variables: Vec<_> = self.values.keys().map(String::as_str).collect();
        format!("the file in {}", variables.join(" or "))
    }

    fn values(&self) -> Vec<Value> {
        self.values.values().cloned().collect()
    }

    fn resolve(&self, cx: &mut OutputContext) -> Result<Contents> {
        cx.prepare(self.values.values());
        let (mut contents, mut total) = (Contents::new(), TotalSize::default());
        for (name, value) in &self.values {
            let content = cx.bytes(value)?;
            total.add(content.expose())?;
            contents.insert(name.clone(), content);
        }
        let mut secrets = Vec::new();
        for part in self.values.values().flat_map(Value::parts) {
            secrets.extend(cx.secrets_in(part)?);
        }
        self.run.frontend.mask(&secrets)?;
        Ok(contents)
    }

    fn deliver(&mut self, contents: Contents, sources: &[Served]) -> Result<()> {
        match &self.for_borrowers {
            Some(kept) => {
                let guarded = sources.iter().filter(|served| served.definition.is_guarded);
                *mutex::lock(kept) = LentFiles {
                    line: Arc::new(encode_files(&contents)),
                    guarded: guarded.cloned().collect(),
                };
            }
            None => _ = write(&self.run, &contents)?,
        }
        Ok(())
    }
}
