//! Windows that an agent shows to the user at its host, and that user's input events.
//!
//! A window is part of the agent's state. The host holds only its latest snapshot, as plain data in
//! which text is never interpreted as markup. All layout is a grid, and all lengths are in pixels.

use serde::{Deserialize, Serialize};

/// An operation on the agent's windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScreenRequest {
    /// Replaces all of the agent's windows. Answered with `Done`.
    Show(Vec<Window>),
    /// Dequeues the oldest input without blocking. Answered with `Inputs`, which may be empty.
    /// Fails with `LEFT_BEHIND` if the host lacks the windows, as after a restart: show them again.
    Take,
    /// Removes the windows. Answered with all pending `Inputs`.
    Withdraw,
}

/// A snapshot of one top-level window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// The title bar text.
    pub title: String,
    /// While it is shown, the agent's earlier windows take no input.
    pub is_modal: bool,
    /// The first is the window's own area. Each of the others comes after its parent.
    pub widgets: Vec<Widget>,
}

/// A snapshot of one widget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Widget {
    /// A unique id, which the agent never reuses.
    pub id: u64,
    /// The widget's name in the program.
    pub name: String,
    /// Its position in the parent's grid.
    pub place: GridCell,
    /// Its colors, font and spacing.
    pub look: WidgetStyle,
    /// Its type and type-specific state.
    pub content: Content,
    /// Whether it ignores input.
    pub is_disabled: bool,
    /// The gestures to which the agent subscribes.
    pub wants: Vec<Gesture>,
    /// The keys, in lower case, that the agent binds with Control or Alt.
    pub shortcuts: Vec<String>,
    /// A counter. Each increment requests the keyboard focus.
    pub focus: u64,
}

/// A widget's cells in its parent's grid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GridCell {
    /// The id of the parent widget.
    pub parent: u64,
    /// The first row, and the one after the last.
    pub rows: (u16, u16),
    /// The first column, and the one after the last.
    pub columns: (u16, u16),
    /// The horizontal and vertical alignment within the cells.
    pub align: (Align, Align),
    /// Left, top, right and bottom.
    pub margin: (u16, u16, u16, u16),
}

/// Alignment along one axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Align {
    /// At the left or top.
    Start,
    /// Centered.
    #[default]
    Center,
    /// At the right or bottom.
    End,
    /// Filling the available space.
    Stretch,
}

/// `0xRRGGBB`.
pub type Color = u32;

/// A widget's appearance. Unset values default to the console's theme.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WidgetStyle {
    /// The text color.
    pub foreground: Option<Color>,
    /// The background color.
    pub background: Option<Color>,
    /// The text font.
    pub font: Option<Font>,
    /// In characters and lines for a widget that shows text, else in pixels. Zero is the natural size.
    pub size: (u16, u16),
    /// Left, top, right and bottom.
    pub padding: (u16, u16, u16, u16),
    /// Where the text sits, across and down.
    pub anchor: (Align, Align),
    /// The alignment of lines of text.
    pub justify: Align,
    /// Whether a border is drawn.
    pub has_border: bool,
}

/// A text font.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Font {
    /// The font family.
    pub family: Family,
    /// The font size, if not the default.
    pub size: Option<u16>,
    /// Whether the text is bold.
    pub is_bold: bool,
    /// Whether the text is italic.
    pub is_italic: bool,
    /// Whether the text is underlined.
    pub is_underlined: bool,
    /// Whether the text is struck through.
    pub is_struck: bool,
}

/// A generic font family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// Sans-serif.
    #[default]
    Sans,
    /// Serif.
    Serif,
    /// Monospace.
    Mono,
}

/// A widget's type and type-specific state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// An empty widget.
    #[default]
    Nothing,
    /// A container with a grid layout.
    Frame {
        /// The caption text.
        caption: String,
        /// The grid's rows.
        rows: Vec<Track>,
        /// The grid's columns.
        columns: Vec<Track>,
    },
    /// Static text.
    Label {
        /// The text to show.
        text: String,
        /// The width at which lines break, unless it is zero.
        wrap: u16,
    },
    /// A push button.
    Button {
        /// The label.
        text: String,
        /// Whether it is the default button.
        is_default: bool,
    },
    /// A check box.
    Check {
        /// The label.
        text: String,
        /// Whether it is checked.
        is_on: bool,
    },
    /// A radio button.
    Radio {
        /// The label.
        text: String,
        /// Whether it is selected.
        is_on: bool,
        /// Those with the same group exclude each other.
        group: String,
    },
    /// A single-line text field.
    Entry {
        /// The field's contents.
        text: String,
        /// The text is only a mask of the right length.
        is_secret: bool,
        /// Whether editing is disabled.
        is_read_only: bool,
        /// The characters to select, or to put the cursor at.
        cursor: RangeUpdate,
    },
    /// A multi-line text area.
    Text {
        /// The area's contents.
        text: String,
        /// Whether long lines wrap.
        wraps: bool,
        /// The styled ranges.
        spans: Vec<Span>,
        /// The selection or cursor position.
        cursor: RangeUpdate,
        /// The character to scroll to.
        view: RangeUpdate,
    },
    /// A list box.
    List {
        /// The item labels.
        items: Vec<String>,
        /// The indices of the selected items.
        selected: Vec<u32>,
        /// Whether several items can be selected.
        is_multiple: bool,
        /// The item to scroll to.
        view: RangeUpdate,
    },
    /// A slider.
    Scale {
        /// The label.
        label: String,
        /// The value at the start.
        from: f64,
        /// The value at the end.
        to: f64,
        /// The resolution of the value.
        step: f64,
        /// The current value.
        value: f64,
        /// The value as it is to be shown, if it is.
        text: String,
        /// Whether it is vertical.
        is_vertical: bool,
        /// The length in pixels.
        length: u16,
    },
    /// A drawing surface.
    Canvas {
        /// The shapes to draw.
        shapes: Vec<Shape>,
        /// The left, top, right and bottom of what can be scrolled to.
        region: Option<(f64, f64, f64, f64)>,
    },
}

/// A row or a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    /// Its share of the space that is left over.
    pub weight: u16,
    /// Its minimum size.
    pub least: u16,
}

/// A range that is applied once each time `serial` increases. The user can change it in between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RangeUpdate {
    /// A counter that is incremented for each update.
    pub serial: u64,
    /// The start and end of the range.
    pub range: (u32, u32),
}

/// A styled range of text. Spans are consecutive from the start of the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    /// In characters.
    pub length: u32,
    /// The text color.
    pub foreground: Option<Color>,
    /// The background color.
    pub background: Option<Color>,
    /// The text font.
    pub font: Option<Font>,
}

/// An item on a canvas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// The shape's id.
    pub id: u64,
    /// Its type and type-specific options.
    pub figure: Figure,
    /// Pairs of x and y. An oval, an arc and a rectangle have two corners.
    pub points: Vec<f64>,
    /// The fill color.
    pub fill: Option<Color>,
    /// The outline color.
    pub stroke: Option<Color>,
    /// The outline width.
    pub width: f64,
    /// The dash pattern.
    pub dashes: Vec<u16>,
    /// Whether the agent subscribes to clicks on it.
    pub is_active: bool,
}

/// A shape's type and type-specific options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Figure {
    /// A rectangle.
    #[default]
    Rectangle,
    /// An ellipse.
    Oval,
    /// A polyline.
    Line {
        /// Whether it is drawn as a curve.
        is_smooth: bool,
        /// Whether it is drawn with a rounded style.
        is_round: bool,
        /// At the first point and at the last.
        arrows: (bool, bool),
    },
    /// A closed polygon.
    Polygon {
        /// Whether it is drawn as a curve.
        is_smooth: bool,
    },
    /// An arc. Angles are in degrees, counterclockwise from the positive x axis.
    Arc {
        /// The start angle.
        start: f64,
        /// The angular extent.
        extent: f64,
        /// Whether the chord is drawn.
        has_chord: bool,
        /// Whether the radii are drawn.
        has_radii: bool,
    },
    /// A text item.
    Text {
        /// The text to draw.
        text: String,
        /// The font.
        font: Option<Font>,
        /// The horizontal and vertical anchor.
        anchor: (Align, Align),
        /// The rotation angle.
        angle: f64,
    },
}

/// A user input event on a widget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The id of the target widget.
    pub widget: u64,
    /// The user's action.
    pub act: InputAction,
}

/// A user action on a widget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputAction {
    /// Asks for the window to be closed.
    Close,
    /// Presses a button of any kind.
    Invoke,
    /// The whole text, and the selected characters, which end at the cursor.
    Edit {
        /// The full text after the edit.
        text: String,
        /// The selected character range.
        cursor: (u32, u32),
    },
    /// Selects the list items with these indices.
    Select(Vec<u32>),
    /// Moves a slider to this value.
    Slide(f64),
    /// A pointer, key or focus event.
    Signal(Signal),
}

/// The type of a pointer, key or focus event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gesture {
    /// A pointer button was pressed.
    #[default]
    Press,
    /// A pointer button was released.
    Release,
    /// The pointer moves with a button down.
    Drag,
    /// The pointer moved.
    Motion,
    /// The pointer entered the widget.
    Enter,
    /// The pointer left the widget.
    Leave,
    /// A key was pressed.
    KeyDown,
    /// A key was released.
    KeyUp,
    /// The widget gained the focus.
    Focus,
    /// The widget lost the focus.
    Blur,
}

/// An occurrence of a gesture to which the widget subscribes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signal {
    /// The event type.
    pub gesture: Gesture,
    /// A button's number from 1, or a key's character or name as the web has it, such as `Enter`.
    pub detail: String,
    /// X11's bits: 1 for Shift, 4 for Control, 8 for Alt, and from 256 on for the buttons.
    pub held: u32,
    /// How many clicks came in quick succession.
    pub count: u8,
    /// The pointer's x coordinate.
    pub x: i32,
    /// The pointer's y coordinate.
    pub y: i32,
    /// The shape under the pointer.
    pub shape: Option<u64>,
}
