//! A repository's settings and its life cycle.

use std::time::Duration;

use maud::{Markup, html};

use super::TabContext;
use crate::pages::components::{render_agent_link, render_badge};
use crate::pages::directory::render_lifecycle_buttons;

pub(super) fn render_options_tab(context: &TabContext) -> Markup {
    let (status, entry) = (&context.status, &context.repository.entry);
    let vote_timeout = Duration::from_millis(status.get_number("patience"));
    // The formatter counts in months of 30.44 days.
    let deadline = match vote_timeout.as_secs() / 86_400 {
        days if vote_timeout == Duration::from_hours(24 * days) => format!("{days}d"),
        _ => humantime::format_duration(vote_timeout).to_string(),
    };
    let render_checkbox = |key: &str, title: &str| {
        html! {
            label.choice { input type="checkbox" name=(key.replace('-', "_")) checked[status.get_text(key) == "true"]; (title) }
        }
    };
    html! {
        div.halves {
            form #options .card data-call=(context.build_api_call("set")) data-done="Saved" {
                h2 { "Options" }
                fieldset.stack disabled[!context.is_own()] {
                    @if context.is_group() {
                        label.field { span { "Reject a call that still lacks answers after" } input name="deadline" value=(deadline); }
                    } @else {
                        (render_checkbox("accepts-all", "Accept every proposal without asking"))
                        (render_checkbox("takes-all", "Take in the log without asking"))
                    }
                    (render_checkbox("trace", "Print each message of the protocol in the agent's output"))
                    @if context.is_own() { div { button.primary { "Save" } } }
                }
            }
            section.card {
                h2 { "Life cycle" }
                dl.facts {
                    dt { "State" } dd { (render_badge(&entry.state)) }
                    dt { "Host" } dd { (entry.host) }
                    dt { "Agent" } dd { @if context.is_own() { (render_agent_link(&entry.agent)) } @else { (entry.agent) } }
                }
                @if context.is_own() {
                    small { "Once it is shut down, the name server keeps it and its mail. It can then be woken on any host of yours, or deleted." }
                    (render_lifecycle_buttons(entry))
                }
            }
        }
    }
}
