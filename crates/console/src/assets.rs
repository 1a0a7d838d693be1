//! The files in `assets/`, built into the binary.

use axum::http::header;
use axum::routing::get;

use crate::Routes;

pub const STYLE: &str = include_str!("../assets/console.css");

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: &[(&str, &str, &str)] = &[
    ("console.css", CSS, STYLE),
    ("console.js", SCRIPT, include_str!("../assets/console.js")),
    ("canvas.js", SCRIPT, include_str!("../assets/canvas.js")),
    ("dom.js", SCRIPT, include_str!("../assets/dom.js")),
    ("map.js", SCRIPT, include_str!("../assets/map.js")),
    ("pages.css", CSS, include_str!("../assets/pages.css")),
    ("visit.js", SCRIPT, include_str!("../assets/visit.js")),
    ("widgets.js", SCRIPT, include_str!("../assets/widgets.js")),
    ("windows.css", CSS, include_str!("../assets/windows.css")),
    ("windows.js", SCRIPT, include_str!("../assets/windows.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

pub fn build_routes() -> Routes {
    FILES.iter().fold(Routes::new(), |routes, &(name, kind, text)| {
        let file = async move || ([(header::CONTENT_TYPE, kind)], text);
        routes.route(&format!("/assets/{name}"), get(file))
    })
}
