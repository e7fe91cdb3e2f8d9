//! Draws times as a bar chart, in SVG.

const WIDTH: usize = 760;
const ROW_HEIGHT: usize = 28;
/// Where the bars start, and the length of the longest.
const LEFT: f64 = 250.0;
const LONGEST: f64 = 420.0;

/// One bar for each name and its milliseconds, on a linear scale. The text needs no escaping.
pub(crate) fn bars(title: &str, rows: &[(&str, f64)]) -> String {
    let slowest = rows.iter().map(|(_, time)| *time).fold(0.0, f64::max);
    let height = (rows.len() + 2) * ROW_HEIGHT;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="14" fill="#24292f">
<title>{title}</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="{ROW_HEIGHT}" font-size="16" font-weight="bold">{title}</text>
"##
    );
    for (row, (name, time)) in rows.iter().enumerate() {
        let (y, length) = ((row + 2) * ROW_HEIGHT + 6, LONGEST * time / slowest);
        let is_ours = name.starts_with("freshcred");
        let (weight, colour) = if is_ours { ("bold", "#1a7f37") } else { ("normal", "#8c959f") };
        let digits = usize::from(*time < 10.0);
        svg += &format!(
            r#"<g transform="translate({LEFT} {y})" font-weight="{weight}"><text x="-10" text-anchor="end">{name}</text><rect y="-14" width="{length:.1}" height="18" fill="{colour}"/><text x="{:.1}">{time:.digits$} ms</text></g>
"#,
            length + 8.0,
        );
    }
    svg + "</svg>\n"
}
