//! The ratios as an SVG of bars, on a scale of logarithms.

const ROW: usize = 24;
const LEFT: f64 = 250.0;
/// The width of a factor of ten.
const DECADE: f64 = 200.0;

pub(crate) fn draw(ratios: &[(&str, f64)]) -> String {
    let (bottom, across) = (ROW * ratios.len() + 8, |ratio: f64| LEFT + DECADE * ratio.max(1.0).log10());
    let lines = [1.0, 10.0, 100.0].map(|ratio| {
        let (x, y) = (across(ratio), bottom + 16);
        format!(
            r##"<path d="M{x} 0V{bottom}" stroke="#ccc"/><text x="{x}" y="{y}" text-anchor="middle">{ratio}x</text>"##
        )
    });
    let bars = ratios.iter().enumerate().map(|(row, (name, ratio))| {
        let (end, y) = (across(*ratio).round(), ROW * row + 16);
        let bar = format!(r##"<path d="M{LEFT} {y}H{end}" stroke="#2a6f97" stroke-width="16"/>"##);
        let label = format!(r#"<text x="{LEFT}" y="{y}" dx="-8" dy="4" text-anchor="end">{name}</text>"#);
        format!(r#"{label}{bar}<text x="{end}" y="{y}" dx="6" dy="4">{ratio:.1}x</text>"#)
    });
    let (body, height) = (Vec::from_iter(lines.into_iter().chain(bars)).join("\n"), bottom + 24);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" font-family="sans-serif" font-size="13">
<title>What upstream needs, as a multiple of what coracle needs</title>
<rect width="100%" height="100%" fill="white"/>
{body}
</svg>
"#
    )
}
