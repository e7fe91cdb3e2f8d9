//! Compares `blocks.txt` with the pages and the tests, so that a new block with no test fails.

use std::fs;

use super::page::{Block, Page};
use crate::checkout::{checkout, pages, read};

const TABLE: &str = "tests/cli/manual/blocks.txt";

struct Row<'a> {
    page: &'a str,
    /// Text that only this block of the page has.
    text: String,
    test: &'a str,
}

fn rows(table: &str) -> Vec<Row<'_>> {
    let (mut rows, mut page) = (Vec::new(), "");
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match line.strip_prefix("  ") {
            Some(row) => {
                let (text, test) = row.split_once(" => ").expect("TEXT => TEST");
                rows.push(Row { page, text: text.replace("\\n", "\n"), test });
            }
            None => page = line,
        }
    }
    rows
}

/// One test loads every `toml` block, and `text` with no prompt is a picture or a list.
fn needs_a_row(block: &Block<'_>) -> bool {
    match block.language {
        "toml" => false,
        "text" => block.code.lines().any(|line| line.starts_with("$ ")),
        _ => true,
    }
}

/// Whether the test exists, in a file that names the page.
fn has_test(row: &Row<'_>) -> bool {
    let Some((module, name)) = row.test.rsplit_once("::") else { return false };
    let file = checkout().join("tests/cli").join(module.replace("::", "/") + ".rs");
    let source = fs::read_to_string(file).unwrap_or_default();
    source.contains(&format!("fn {name}()")) && source.contains(row.page)
}

#[test]
fn every_block_has_a_test_that_reads_its_page() {
    let (table, mut faults) = (read(TABLE), Vec::new());
    let rows = rows(&table);
    for row @ Row { page, text, test } in &rows {
        let content = Page::read(page);
        let has_text = |block: &&Block<'_>| needs_a_row(block) && block.code.contains(text);
        let count = content.blocks().iter().filter(has_text).count();
        if count != 1 {
            faults.push(format!("{page}: {count} blocks have `{text}`, and one must"));
        }
        if !has_test(row) && !test.starts_with("not run: ") {
            faults.push(format!("{page}: there is no test {test} that reads this page"));
        }
    }
    for path in pages() {
        let own: Vec<_> = rows.iter().filter(|row| checkout().join(row.page) == path).collect();
        for block in Page::read(&path).blocks() {
            if needs_a_row(&block) && !own.iter().any(|row| block.code.contains(&row.text)) {
                faults.push(format!("{}: this block has no test:\n{}", path.display(), block.code));
            }
        }
    }
    assert!(faults.is_empty(), "{TABLE} does not match the manual:\n{}", faults.join("\n"));
}
