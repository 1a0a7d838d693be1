//! Rendering of triples: a repository's content, and a change as a diff.

use maud::{Markup, html};
use wayfare_client::repo::ResponseRow;
use wayfare_co4::content::PREFIXES;
use wayfare_control::text;

use super::TabContext;
use crate::api_error::Result;
use crate::pages::components::{
    Pagination, build_url, format_count, render_table, render_truncated,
};

const PAGE_SIZE: usize = 100;
const MAX_DIFF_LINES: usize = 200;
const MAX_TERM_LENGTH: usize = 2000;

/// Returns the subject, predicate and object of the N-Triples line `triple`. Only the object can
/// contain a space.
fn split_terms(triple: &str) -> impl Iterator<Item = String> {
    triple.strip_suffix(" .").unwrap_or(triple).splitn(3, ' ').map(abbreviate_term)
}

/// Abbreviates `term` with a known prefix. The result has no angle brackets, so it cannot be
/// confused with another IRI.
fn abbreviate_term(term: &str) -> String {
    let (literal, iri) = match term.rsplit_once("\"^^").filter(|_| term.ends_with('>')) {
        Some((literal, datatype)) => (format!("{literal}\"^^"), datatype),
        None => (String::new(), term),
    };
    let short = PREFIXES.into_iter().find_map(|(prefix, start)| {
        let rest = iri.strip_prefix('<')?.strip_prefix(start)?.strip_suffix('>')?;
        Some(format!("{literal}{prefix}:{rest}"))
    });
    short.unwrap_or_else(|| term.to_owned())
}

fn format_triple(triple: &str) -> String {
    split_terms(triple).collect::<Vec<_>>().join(" ")
}

pub(super) async fn render_content_tab(context: &TabContext<'_>) -> Result<Markup> {
    let name = &context.repository.name;
    let all = context.console.create_repository_client().fetch_content(name).await?;
    let (q, offset) = (&context.query.q, context.query.offset);
    let search_text = q.to_lowercase();
    let matches = |triple: &&str| {
        let forms = || format!("{triple} {}", format_triple(triple)).to_lowercase();
        search_text.is_empty()
            || Some(forms())
                .is_some_and(|text| search_text.split_whitespace().all(|word| text.contains(word)))
    };
    let found: Vec<_> = all.lines().filter(matches).collect();
    let rows = html! {
        @for triple in found.iter().skip(offset).take(PAGE_SIZE) {
            tr {
                @for term in split_terms(triple) { td.text.mono { (render_truncated(&term, MAX_TERM_LENGTH)) } }
                td.end {
                    @if context.is_owner_controlled() && triple.len() <= MAX_TERM_LENGTH {
                        a href=(build_url(&context.build_tab_path("change"), &[("retract", triple)])) { "Change" }
                    }
                }
            }
        }
    };
    Ok(html! {
        form.row role="search" {
            input.grow type="search" name="q" value=(q) placeholder="Search the triples" aria-label="Search";
            button { "Search" }
        }
        section #triples .card.stacked {
            @if all.is_empty() { p.empty { (name) " holds no triples yet." } }
            @else if found.is_empty() { p.empty { "No triple matches." } }
            @else { (render_table(&["Subject", "Predicate", "Object", ""], rows)) }
        }
        (Pagination { offset, size: PAGE_SIZE, total: found.len() }.render_pager(&context.build_tab_path("content"), &[("q", q)]))
        p.faint {
            "Triples in all: " (format_count(all.lines().count())) ". Download them as "
            a href={ "/api/repos/" (name) "/content.ttl" } { "Turtle" } " or "
            a href={ "/api/repos/" (name) "/content.nt" } { "N-Triples" } "."
        }
    })
}

/// Renders the change in `row`. `full_url` links to the untruncated change.
pub(super) fn render_diff(row: &ResponseRow, full_url: &str) -> Markup {
    let [retracted, asserted] = ["retract", "assert"].map(|key| row.get_text(key).lines());
    let both = || retracted.clone().chain(asserted.clone());
    let is_truncated =
        [&retracted, &asserted].iter().any(|side| (*side).clone().count() > MAX_DIFF_LINES)
            || both().any(|triple| triple.len() > MAX_TERM_LENGTH);
    let render_triple =
        |triple| render_truncated(&text::escape_line(&format_triple(triple)), MAX_TERM_LENGTH);
    html! {
        @if both().next().is_some() {
            div.diff.mono {
                @for triple in retracted.clone().take(MAX_DIFF_LINES) { del { (render_triple(triple)) } }
                @for triple in asserted.clone().take(MAX_DIFF_LINES) { ins { (render_triple(triple)) } }
            }
        }
        @if is_truncated {
            p.notice.warn {
                "Only a part is shown of these " (format_count(both().count())) " triples. " a href=(full_url) { "Read all of them" } "."
            }
        }
        @if row.get_number("omitted") > 0 { small { "And " (format_count(row.get_number("omitted"))) " more, which are no longer kept here." } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_terms_are_shortened() {
        let (owl, xsd) = ("http://www.w3.org/2002/07/owl#", "http://www.w3.org/2001/XMLSchema#");
        assert_eq!(
            format_triple(&format!("<owl:a> <{owl}b> \"1 2\"^^<{xsd}c> .")),
            "<owl:a> owl:b \"1 2\"^^xsd:c"
        );
        let literal = format!("<x:a> <x:b> \"\\\"^^<{xsd}c>\"");
        assert_eq!(format_triple(&format!("{literal} .")), literal);
    }
}
