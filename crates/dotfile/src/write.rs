//! Writes edits into a file's text.
//!
//! Each pass parses the whole text, so it takes as many edits as it can: one for each entry, such
//! as a kubeconfig's user. The number of passes then does not grow with the number of entries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use freshcred_core::{Error, Result, debug};
use serde_json::Value;

use super::ini::{self, Dialect};
use super::key_path::{self, Segment};
use super::settings::Settings;
use super::{
    Dotfile, Edit, FileFormat, KeyPath, Splice, SyntaxError, hcl, json_object, line_ending, yaml,
    yaml_edit,
};

impl Dotfile {
    /// The result is as if the edits were written one after another.
    pub(super) fn write_all(&mut self, edits: &[&Edit]) -> Result<()> {
        let mut waiting = edits.to_vec();
        while !waiting.is_empty() {
            let (mut taken, splices) = self.plan_pass(&waiting).map_err(|e| self.error(e))?;
            let now: Vec<_> = waiting.extract_if(.., |_| taken.next() == Some(true)).collect();
            debug!("{}: edits in one pass: {}", self.path.display(), now.len());
            let Err(refusal) = self.apply(splices, &now, &now[0].place) else { continue };
            if let [edit] = now[..] {
                self.write_without_aliases(edit, refusal)?;
            } else {
                // This finds the edits that only work alone, or not at all.
                let (first, second) = now.split_at(now.len() / 2);
                self.write_all(first)?;
                self.write_all(second)?;
            }
        }
        Ok(())
    }

    /// Whether each edit goes into the next pass, and the splices of those that do. The first
    /// always does.
    fn plan_pass(
        &self,
        edits: &[&Edit],
    ) -> Result<(std::vec::IntoIter<bool>, Vec<Splice>), SyntaxError> {
        let splices_for = self.splicer()?;
        let (mut entries, mut taken, mut splices) = (BTreeSet::new(), Vec::new(), Vec::new());
        // The start and the end of each splice so far.
        let mut ranges = BTreeMap::<usize, usize>::new();
        for edit in edits {
            let is_first = entries.insert(self.entry_of(&edit.place));
            let own = if is_first { splices_for(edit)? } else { Vec::new() };
            let is_free = own.iter().all(|Splice { range, .. }| {
                ranges.range(..range.end).next_back().is_none_or(|(_, end)| *end <= range.start)
            });
            taken.push(is_first && is_free);
            if is_free {
                let depth = self.existing_depth(&edit.place);
                for splice in own {
                    let end = ranges.entry(splice.range.start).or_default();
                    *end = splice.range.end.max(*end);
                    splices.push((depth, splice));
                }
            }
        }
        // Where a list and its last item both grow at one offset, the item's addition comes first.
        splices.sort_by_key(|(depth, _)| Reverse(*depth));
        Ok((taken.into_iter(), splices.into_iter().map(|(_, splice)| splice).collect()))
    }

    /// The part of the file in which one pass makes only one edit: a member of a top-level setting,
    /// or that whole setting while it has no members. An INI section is one part, since its header
    /// goes with its last key.
    fn entry_of<'p>(&self, place: &'p KeyPath) -> &'p [Segment] {
        let start = |length: usize| &place.0[..length.min(place.0.len())];
        match self.settings.get(start(1)) {
            _ if matches!(self.format, FileFormat::Git | FileFormat::Aws) => start(1),
            Value::Array(items) if !items.is_empty() => start(2),
            Value::Object(members) if !members.is_empty() => start(2),
            _ => start(1),
        }
    }

    /// How many segments of a path lead to something.
    fn existing_depth(&self, place: &KeyPath) -> usize {
        (1..=place.0.len()).take_while(|end| !self.settings.get(&place.0[..*end]).is_null()).count()
    }

    /// Tries a refused edit again, after writing out the YAML aliases that share its setting.
    fn write_without_aliases(&mut self, edit: &Edit, refusal: Error) -> Result<()> {
        if !matches!(self.format, FileFormat::Kubeconfig | FileFormat::Yaml) {
            return Err(refusal);
        }
        let root = yaml::parse(&self.text).map_err(|error| self.error(error))?;
        self.apply(yaml_edit::expand_aliases(&root, &edit.place), &[], &edit.place)?;
        let (_, splices) = self.plan_pass(&[edit]).map_err(|error| self.error(error))?;
        self.apply(splices, &[edit], &edit.place)
    }

    /// Applies splices if `edits` are all that they change. Otherwise the text is unchanged, and
    /// the error names `place`.
    fn apply(&mut self, mut splices: Vec<Splice>, edits: &[&Edit], place: &KeyPath) -> Result<()> {
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let refusal = || {
            let path = self.path.display();
            Error::config(format!(
                "{path}: cannot edit {place} without changing other settings too"
            ))
            .hint("edit the file so that this setting appears once, in its simplest form")
        };
        let ending = line_ending(&self.text);
        let (mut text, mut copied, mut reversal) = (String::new(), 0, Vec::new());
        for Splice { range, text: new } in splices {
            let new = new.replace('\n', ending);
            text.extend([self.text.get(copied..range.start).ok_or_else(refusal)?, &new]);
            copied = range.end;
            reversal.push(Splice::new(range.start..range.start + new.len(), &self.text[range]));
        }
        text += &self.text[copied..];

        let places: Vec<_> = edits.iter().map(|edit| &edit.place.0[..]).collect();
        let is_right = |settings: &Settings| {
            edits.iter().all(|edit| *settings.get(&edit.place.0) == edit.after)
                && key_path::differ_only_at(&places, &self.settings.value, &settings.value)
        };
        self.settings = match self.parse(&text).map(Settings::new) {
            Ok(settings) if is_right(&settings) => settings,
            _ => return Err(refusal()),
        };
        self.text = text;
        self.reversal.extend(reversal.into_iter().rev());
        Ok(())
    }

    /// Parses the text once, and returns a function that turns an edit into splices.
    fn splicer(&self) -> Result<impl Fn(&Edit) -> Result<Vec<Splice>, SyntaxError>, SyntaxError> {
        let (text, syntax) = (&self.text, self.syntax(&self.text));
        let (mut root, mut sections) = (yaml::Node::default(), ini::Sections::new());
        let dialect = if syntax == FileFormat::Git { Dialect::Git } else { Dialect::Aws };
        match syntax {
            FileFormat::Kubeconfig | FileFormat::Yaml => root = yaml::parse(text)?,
            FileFormat::Json => root = yaml::parse(&text[..json_object(text)?.1])?,
            FileFormat::Git | FileFormat::Aws => sections = ini::by_name(text, dialect)?,
            FileFormat::Hcl | FileFormat::Link => {}
        }
        Ok(move |Edit { place, after, .. }: &Edit| {
            Ok(match syntax {
                FileFormat::Kubeconfig | FileFormat::Yaml | FileFormat::Json => {
                    yaml_edit::set(text, &root, place, after, syntax == FileFormat::Json)
                }
                FileFormat::Hcl => hcl::set(text, place, after)?,
                FileFormat::Git | FileFormat::Aws => {
                    ini::set(text, &sections, dialect, place, after)
                }
                FileFormat::Link => vec![Splice::new(0..text.len(), after.as_str().unwrap_or(""))],
            })
        })
    }
}
