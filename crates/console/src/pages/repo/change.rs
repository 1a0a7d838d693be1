//! The form that proposes, stores or only validates a change.

use maud::{Markup, html};

use super::{TabContext, render_level_field};
use crate::pages::components::{render_editor, render_text_field};

const EXAMPLE: &str = "@prefix : <urn:lab:> .\n:db1 :rack :r7 .";

pub(super) fn render_editors(retract: &str) -> Markup {
    html! {
        div.halves {
            (render_editor("Triples to retract", "retract", 7, "Turtle or N-Triples", retract))
            (render_editor("Triples to assert", "assert", 7, EXAMPLE, ""))
        }
    }
}

pub(super) fn render_change_form(context: &TabContext) -> Markup {
    let (name, group) =
        (&context.repository.name, context.get_group().filter(|_| context.is_owner_controlled()));
    html! {
        form #change .card {
            (render_editors(&context.query.retract))
            @if context.is_owner_controlled() {
                div.row.bottom {
                    div.grow { (render_text_field("Comment", "comment", "Why, for the others to read")) }
                    @if group.is_some() { (render_level_field()) }
                }
            }
            div.row {
                @if let Some(group) = group {
                    button.primary data-call=(context.build_api_call("submit")) data-then=(context.build_tab_path("initiatives")) { "Propose to " (group) }
                    button data-call=(context.build_api_call("evaluate")) data-keep { "Test against " (group) }
                }
                button data-call=(context.build_api_call("test")) data-keep { "Test against " (name) }
                @if context.is_owner_controlled() {
                    button.primary[group.is_none()] data-call=(context.build_api_call("add")) data-then=(context.build_tab_path("content")) {
                        "Store in " (name) @if group.is_some() { " only" }
                    }
                }
            }
        }
    }
}
