//! `include`: reads the files that a config names, and merges them into one table.

use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Document, File, Included, syntax_error};
use super::{REQUIRES, requires, tree};
use crate::{Environment, Error, PathSearch, Result, SIZE_LIMIT, os};

pub const INCLUDE: &str = "include";

const MOST_DEPTH: usize = 8;
const MOST_FILES: usize = 256;

/// Merges the included files below a config's own table. A document remembers what it has included,
/// so a worker that gets it reads no file again.
pub(super) fn merged<'d>(
    document: &'d Document,
    own: DeTable<'d>,
    env: &dyn Environment,
) -> Result<DeTable<'d>> {
    if own.contains_key(REQUIRES) {
        requires::check(&document.own_file(), &own)?;
    }
    if !own.contains_key(INCLUDE) {
        return Ok(own);
    }
    let mut merged = DeTable::default();
    match document.included.get() {
        Some(Included { files, is_complete: true, .. }) => {
            for file in files {
                tree::merge_config(&mut merged, parse(file)?);
            }
        }
        _ => {
            let root = document.own_file();
            let mut loader = Loader::new(env, root.text.len());
            let outcome = loader.include_all(&root, &own);
            let Loader { files, patterns, merged: loaded, .. } = loader;
            let _ =
                document.included.set(Included { files, patterns, is_complete: outcome.is_ok() });
            outcome?;
            merged = loaded;
        }
    }
    tree::merge_config(&mut merged, own);
    Ok(merged)
}

struct Loader<'e> {
    env: &'e dyn Environment,
    /// In the order in which they are merged.
    files: Vec<File>,
    patterns: Vec<PathBuf>,
    merged: DeTable<'static>,
    /// The real paths of the files that are being read, outermost first.
    open: Vec<PathBuf>,
    /// The real paths of all files so far. One that is included twice counts only the first time.
    seen: Vec<PathBuf>,
    /// The total size of the files so far, in bytes.
    size: usize,
    search: PathSearch,
}

impl<'e> Loader<'e> {
    /// `size` is that of the config's own file.
    fn new(env: &'e dyn Environment, size: usize) -> Self {
        let (files, patterns, merged, open, seen) = Default::default();
        Self { env, files, patterns, merged, open, seen, size, search: PathSearch::default() }
    }

    /// Includes what `table`, which was read from `file`, names.
    fn include_all(&mut self, file: &File, table: &DeTable) -> Result<()> {
        let Some(setting) = table.get(INCLUDE) else { return Ok(()) };
        let elements =
            setting.get_ref().as_array().map_or(std::slice::from_ref(setting), |all| all);
        self.open.push(real(&file.path));
        for element in elements {
            let error =
                |cause: String| file.error(element.span().start, format!("`include` {cause}"));
            let text = element
                .get_ref()
                .as_str()
                .ok_or_else(|| error("must be a list of paths in quotes".into()))?;
            let path = file
                .resolve(text, self.env)
                .map_err(|cause| error(format!("cannot be used: {}", cause.message)))?;
            if !text.contains('*') {
                self.include(path, &error)?;
                continue;
            }
            let too_wide = |cause: Error| Error {
                hint: cause.hint,
                ..error(format!("fails: {}", cause.message))
            };
            self.patterns.push(path.clone());
            for found in self.search.matching(&path).map_err(too_wide)? {
                // A link that leads nowhere is a mistake, as a missing file is.
                let is_file = found.symlink_metadata().is_ok() && !found.is_dir();
                if is_file && self.open.last() != Some(&real(&found)) {
                    self.include(found, &error)?;
                }
            }
        }
        self.open.pop();
        Ok(())
    }

    /// `error` makes an error that points at the line that names `path`.
    fn include(&mut self, path: PathBuf, error: &dyn Fn(String) -> Error) -> Result<()> {
        let (identity, shown) = (real(&path), path.display().to_string());
        if let Some(start) = self.open.iter().position(|open| *open == identity) {
            let cycle: Vec<_> =
                self.open[start..].iter().map(|path| path.display().to_string()).collect();
            return Err(error(format!("forms a cycle: {} -> {shown}", cycle.join(" -> ")))
                .hint("remove one of these includes"));
        }
        if self.seen.contains(&identity) {
            return Ok(());
        }
        if self.open.len() > MOST_DEPTH {
            return Err(error(format!("is nested deeper than the limit of {MOST_DEPTH}"))
                .hint(format!("include {shown} from a file further up")));
        }
        if self.seen.len() + 1 >= MOST_FILES {
            return Err(error(format!("comes to more than the limit of {MOST_FILES} files"))
                .hint("narrow the pattern, or join some files"));
        }
        if path.is_dir() {
            return Err(error(format!("names {shown}, which is a folder")).hint("add /*.toml"));
        }
        let unreadable =
            |cause: Error| Error { hint: cause.hint, ..error(format!("fails: {}", cause.message)) };
        let text = os::read_config(&path).map_err(unreadable)?.ok_or_else(|| {
            error(format!("names {shown}, which does not exist"))
                .hint("correct the path; if the file is optional, use a pattern with *")
        })?;
        // A gap of one byte after each file keeps its end position apart from the next file's
        // start.
        let start = self.size + self.seen.len() + 1;
        self.size += text.len();
        if self.size > SIZE_LIMIT {
            return Err(error("comes to more than the limit of 4 MiB".into())
                .hint("include less, or shorten the files with `for_each`"));
        }
        self.seen.push(identity);

        let (path, line_breaks) = (without_dot_dot(path), Default::default());
        let file = File { path, text: text.into(), start, line_breaks };
        let table = parse(&file).and_then(|table| self.include_all(&file, &table).map(|()| table));
        self.files.push(file);
        tree::merge_config(&mut self.merged, table?);
        Ok(())
    }
}

/// An included file's table, with the positions that it has in the whole config.
fn parse(file: &File) -> Result<DeTable<'static>> {
    let table = DeTable::parse(&file.text).map_err(|error| syntax_error(file, &error))?;
    let table = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    let copy = tree::copy(&table, file.start, &mut |text, _| Ok(text.to_owned()))?;
    let DeValue::Table(table) = copy.into_inner() else { unreachable!("a table's copy is one") };
    requires::check(file, &table)?;
    Ok(table)
}

/// Resolves `..` in a path's folder. Cache keys have paths in them, and one file must give the same
/// key however its path is written.
fn without_dot_dot(path: PathBuf) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if folder.iter().any(|part| part == "..") => {
            real(folder).join(name)
        }
        _ => path,
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
