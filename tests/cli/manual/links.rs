//! Links between the manual's pages, and to their headings.

use std::collections::BTreeSet;

use super::page::Page;
use crate::checkout::pages;

/// The anchor that GitHub gives each heading. A repeated one gets `-1`, `-2` and so on.
fn anchors(prose: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in prose.lines().filter(|line| line.starts_with('#')) {
        let Some(heading) = line.trim_start_matches('#').strip_prefix(' ') else { continue };
        let mut text = heading.trim().to_owned();
        for target in targets(heading) {
            text = text.replace(&format!("]({target})"), "");
        }
        text.retain(|c| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_'));
        let first = text.to_lowercase().replace(' ', "-");
        let (mut anchor, mut repeats) = (first.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{first}-{repeats}");
        }
    }
    anchors
}

/// Where each link and picture leads, in Markdown or in HTML.
fn targets(prose: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for (start, end) in [("](", ')'), (" src=\"", '"'), (" href=\"", '"')] {
        targets.extend(prose.split(start).skip(1).filter_map(|rest| rest.split(end).next()));
    }
    targets
}

#[test]
fn headings_get_githubs_anchors() {
    let prose = "# `revoke` and `prune`\n## `--restart`\n## A team's [file](a.md), `for_each`\n\
                 ## Limits\n#5 is no heading\n### Limits";
    let expected = ["revoke-and-prune", "--restart", "a-teams-file-for_each", "limits", "limits-1"];
    assert_eq!(anchors(prose), expected.map(str::to_owned).into());
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_in_it() {
    let (mut dead, mut with_anchor) = (Vec::new(), 0);
    for page in pages() {
        let prose = Page::read(&page).prose();
        for target in targets(&prose).into_iter().filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || anchors(&Page::read(&file).prose()).contains(anchor);
            with_anchor += usize::from(!anchor.is_empty());
            if !file.exists() || !anchor.is_empty() && !has_heading() {
                dead.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(with_anchor > 50);
    assert!(dead.is_empty(), "these links are dead:\n{}", dead.join("\n"));
}
