//! The page for writing a script, picking hosts and launching it.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use wayfare_control::{HostView, request};

use super::LinkStatus;
use super::components::{render_editor, render_text_field};
use crate::Console;
use crate::api_error::Result;
use crate::layout::Page;

const EXAMPLE: &str = "\
# Visit every host, and report back.
set report {}
foreach host [agent_info hosts] {
    if {[catch {agent_jump $host} reason]} {
        puts stderr $reason
        continue
    }
    puts \"Hello from $agent(local-server)\"
    lappend report $host
}
return $report
";

pub async fn render_launch_page(State(console): State<Arc<Console>>) -> Result<Page> {
    let mut hosts: Vec<HostView> = console.send_request(request::ListHosts).await?;
    hosts.retain(|host| !host.revoked);
    let tags: BTreeSet<_> = hosts.iter().flat_map(|host| &host.tags).collect();
    let body = html! {
        form.stack data-call="POST /api/agents" data-then="/agent/{id}" data-pause="5000" {
            div.columns.even {
                div.card { (render_editor("Script", "script", 16, "", EXAMPLE)) }
                div.card role="group" aria-labelledby="where" {
                    h2 #where { "Hosts" }
                    small {
                        "With none picked, one agent starts on " (console.config.name) " and goes where the script says. "
                        "Otherwise a copy runs on each, as a job."
                    }
                    div.choices {
                        (render_checkbox("all", "Every host", ""))
                        @for tag in tags { (render_checkbox(&format!("tag:{tag}"), tag, "tag")) }
                        @for host in &hosts {
                            (render_checkbox(&host.name, &host.name, if LinkStatus::from_host(host) == LinkStatus::Down { "down" } else { "" }))
                        }
                    }
                }
            }
            div.card { (render_options()) }
            div.row {
                button.primary { "Launch" }
                small { "Until it first leaves, the script has all the rights of the user who runs this host." }
            }
        }
    };
    Ok(Page::new("/launch", "Launch", body))
}

fn render_options() -> Markup {
    html! {
        details {
            summary { "Arguments, budgets and grants" }
            div.stack {
                div.halves {
                    (render_lines_field("Arguments, one a line", "args", ""))
                    (render_lines_field("Grants for its return, one a line", "allow", "write:/srv/reports"))
                }
                div.fields {
                    (render_number_field("Hops", "hops", "10000"))
                    (render_number_field("Children", "children", "1000"))
                    (render_text_field("Expires after", "expires", "90d"))
                }
            }
        }
        details {
            summary { "Pace of a job" }
            div.stack {
                div.fields {
                    (render_number_field("Copies at once", "parallel", "all"))
                    (render_number_field("Halt after failures", "max_failures", "never"))
                    (render_text_field("Deadline", "deadline", "none"))
                    (render_number_field("Hosts in a batch", "batch", "all"))
                    (render_text_field("Pause after a batch", "pause", "none"))
                }
                (render_editor("Health check after each batch", "check", 3, "A Tcl script that must succeed", ""))
                label.choice { input type="checkbox" name="wait"; "Wait for hosts that are offline" }
            }
        }
    }
}

fn render_checkbox(value: &str, title: &str, annotation: &str) -> Markup {
    html! { label.choice { input type="checkbox" name="on" value=(value) data-list; (title) small { (annotation) } } }
}

fn render_number_field(label: &str, name: &str, default_value: &str) -> Markup {
    html! { label.field { span { (label) } input type="number" min="0" name=(name) placeholder=(default_value); } }
}

fn render_lines_field(label: &str, name: &str, placeholder: &str) -> Markup {
    html! { label.field { span { (label) } textarea name=(name) rows="2" placeholder=(placeholder) data-list="lines" {} } }
}
