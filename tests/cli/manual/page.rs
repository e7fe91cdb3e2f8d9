//! A page of the manual, split into code blocks and prose.

use std::path::Path;

use crate::checkout::read;

pub(super) struct Page(String);

pub(super) struct Block<'a> {
    pub(super) language: &'a str,
    pub(super) code: &'a str,
}

impl Page {
    pub(super) fn read(path: impl AsRef<Path>) -> Self {
        Self(read(path))
    }

    /// Replaces an example's address or name, which must be there, with the test's own.
    #[track_caller]
    pub(super) fn with(self, example: &str, own: impl AsRef<str>) -> Self {
        assert!(self.0.contains(example), "the page has no {example}");
        Self(self.0.replace(example, own.as_ref()))
    }

    pub(super) fn blocks(&self) -> Vec<Block<'_>> {
        let fenced = self.0.split("```").skip(1).step_by(2);
        let parts = fenced.map(|block| block.split_once('\n').expect("a fence on its own line"));
        parts.map(|(language, code)| Block { language, code }).collect()
    }

    /// The only block in `language` that has `text`.
    #[track_caller]
    pub(super) fn block(&self, language: &str, text: &str) -> &str {
        let mut found = self.blocks();
        found.retain(|block| block.language == language && block.code.contains(text));
        assert!(found.len() == 1, "{} `{language}` blocks have {text}", found.len());
        found[0].code
    }

    /// All that is outside the blocks.
    pub(super) fn prose(&self) -> String {
        self.0.split("```").step_by(2).collect()
    }
}

/// Puts `indent` before each line, to nest a YAML fragment in a whole file.
pub(super) fn indented(indent: &str, fragment: &str) -> String {
    fragment.lines().map(|line| format!("{indent}{line}\n")).collect()
}

/// The words of a transcript, without those that have a number, since times differ between runs.
pub(super) fn words_without_digits(transcript: &str) -> Vec<&str> {
    let all = transcript.split_whitespace();
    all.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}
