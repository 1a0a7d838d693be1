//! Components and formatters that several pages share.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use wayfare_client::json;
use wayfare_control::{AgentView, Outcome, text};

/// Returns the CSS colour class for the `state` of an agent, a job target, a name or a vote.
pub fn get_state_class(state: &str) -> &'static str {
    match state {
        "running" | "active" | "accepted" | "passed" | "taken" | "granted" => "good",
        "sleeping" | "receiving" | "open" | "waking" | "arrived" => "calm",
        "waiting-for-host"
        | "waiting-for-approval"
        | "in-doubt"
        | "absent"
        | "new"
        | "asked"
        | "challenged"
        | "withdrawing" => "warn",
        "failed" | "killed" | "expired" | "timed-out" | "rejected" | "denied" | "error"
        | "refused" | "evicted" => "bad",
        _ => "",
    }
}

pub fn render_badge(state: &str) -> Markup {
    html! { span class={ "badge " (get_state_class(state)) } { (text::escape_line(state).replace('-', " ")) } }
}

pub fn render_agent_link(id: &str) -> Markup {
    html! { a.mono href={ "/agent/" (id) } { (id) } }
}

/// Returns the result or error of `agent`, or an empty string if it has not ended.
pub fn format_outcome(agent: &AgentView) -> String {
    match &agent.outcome {
        None => String::new(),
        Some(Outcome::Returned(message) | Outcome::Stopped(message)) => message.clone(),
        Some(Outcome::Exited(status)) => format!("exit {status}"),
        Some(Outcome::Failed(failure)) => failure.message.clone(),
    }
}

/// Renders the first `max_length` bytes of `text`, with control characters escaped.
pub fn render_truncated(text: &str, max_length: usize) -> Markup {
    let prefix = &text[..text.floor_char_boundary(max_length)];
    let omitted_bytes = text.len() - prefix.len();
    html! { (text::escape_multiline(prefix)) @if omitted_bytes > 0 { span.faint { " … and " (format_size(omitted_bytes as u64)) " more" } } }
}

pub fn get_unix_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Renders `time`, in milliseconds since the Unix epoch, relative to the current time.
pub fn render_relative_time(time: u64) -> Markup {
    let (now, exact) = (get_unix_millis(), json::format_time(time));
    let label_text = match time.abs_diff(now) {
        0..2000 => "just now".to_owned(),
        difference if time < now => format!("{} ago", format_duration(difference)),
        difference => format!("in {}", format_duration(difference)),
    };
    html! { time datetime=(exact) title=(exact) { (label_text) } }
}

/// Renders `time` as a timestamp, which the page's script converts to the browser's time zone.
pub fn render_timestamp(time: u64) -> Markup {
    html! { time data-clock datetime=(json::format_time(time)) { (json::format_time(time)) } }
}

/// Formats `millis` in the largest unit that gives a value of at least 2.
pub fn format_duration(millis: u64) -> String {
    let time = Duration::from_millis(millis);
    let units = [(86_400, "days"), (3600, "h"), (60, "min"), (1, "s")];
    match units.into_iter().find(|(seconds, _)| time.as_secs() >= 2 * seconds) {
        Some((seconds, unit)) => {
            format!("{} {unit}", time.as_secs().saturating_add(seconds / 2) / seconds)
        }
        None => format!("{millis} ms"),
    }
}

pub fn format_size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (bits, unit) = units.into_iter().find(|(bits, _)| bytes >> bits > 0).unwrap_or((0, "B"));
    let amount = format!("{:.1}", bytes as f64 / f64::from(1 << bits));
    format!("{} {unit}", amount.trim_end_matches(".0"))
}

/// Formats `number` with thousands separators.
pub fn format_count(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Returns `path` with `query` appended. Parameters with empty values are omitted.
pub fn build_url(path: &str, query: &[(&str, &str)]) -> String {
    let parameters: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(parameters).expect("pairs of texts can be encoded");
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// The displayed range of a paginated list.
#[derive(Clone, Copy)]
pub struct Pagination {
    pub offset: usize,
    pub size: usize,
    pub total: usize,
}

impl Pagination {
    /// Renders the current range and links to the adjacent pages. Empty if the list fits on one
    /// page.
    pub fn render_pager(self, path: &str, query: &[(&str, &str)]) -> Markup {
        let Self { offset, size, total } = self;
        let build_page_url =
            |offset: usize| build_url(path, &[query, &[("offset", &offset.to_string())]].concat());
        let end = offset.saturating_add(size).min(total);
        html! {
            @if offset > 0 || end < total {
                nav.row.pager aria-label="Pages" {
                    @if offset < end {
                        span.faint { (format_count(offset + 1)) "–" (format_count(end)) " of " (format_count(total)) }
                    }
                    span.push {}
                    @if offset > 0 { a #previous .button href=(build_page_url(offset.min(total).saturating_sub(size))) { "Previous" } }
                    @if end < total { a #next .button href=(build_page_url(end)) { "Next" } }
                }
            }
        }
    }
}

/// Renders `rows` under the headers `titles`. A title that starts with `~` is hidden on narrow
/// screens, as are cells of class `wide`.
pub fn render_table(titles: &[&str], rows: Markup) -> Markup {
    html! {
        div.table {
            table {
                thead { tr { @for title in titles {
                    @match title.strip_prefix('~') {
                        Some(title) => th.wide scope="col" { (title) },
                        None if title.is_empty() => th scope="col" { span.unseen { "Actions" } },
                        None => th scope="col" { (title) },
                    }
                } } }
                tbody { (rows) }
            }
        }
    }
}

/// Renders a single-line text input with `label`.
pub fn render_text_field(label: &str, name: &str, placeholder: &str) -> Markup {
    html! {
        label.field { span { (label) } input name=(name) placeholder=(placeholder) autocomplete="off" spellcheck="false"; }
    }
}

/// Renders a text area for code, which can also be loaded from a file.
pub fn render_editor(label: &str, name: &str, rows: u8, placeholder: &str, text: &str) -> Markup {
    html! {
        div.field {
            label.field {
                span { (label) }
                textarea name=(name) rows=(rows) placeholder=(placeholder) spellcheck="false" autocapitalize="off" { (text) }
            }
            input type="file" data-into=(name) aria-label={ (label) ", from a file" };
        }
    }
}

/// Renders the button that refuses entry to the agents of `owner`.
pub fn render_refuse_button(owner: &str) -> Markup {
    html! {
        form data-call="POST /api/policy/refuse"
            data-confirm={ "Refuse entry to every agent of " (owner) "? Those that are here stay." } {
            button.danger name="owner" value=(owner) { "Refuse " (owner) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_short_and_never_overflow() {
        assert_eq!(
            [0, 1023, 1536, 64 << 20].map(format_size),
            ["0 B", "1023 B", "1.5 KiB", "64 MiB"]
        );
        assert_eq!(
            [1999, 10_000, 7_775_999_000].map(format_duration),
            ["1999 ms", "10 s", "90 days"]
        );
        assert_eq!(
            [7, 999, 50_000, 1_234_567].map(format_count),
            ["7", "999", "50,000", "1,234,567"]
        );
        assert!(
            format_duration(u64::MAX).ends_with("days") && format_size(u64::MAX).ends_with("GiB")
        );
    }
}
