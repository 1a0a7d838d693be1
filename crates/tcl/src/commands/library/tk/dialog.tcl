# tk_messageBox, which is built from ordinary widgets and so migrates with the agent.

namespace eval ::tk {
    # Keyed by the path of an open dialog: the button that was pressed.
    variable answers
    variable lastBox 0

    proc MessageBox {args} {
        variable answers; variable lastBox; variable grab; variable focus
        array set o {-default {} -detail {} -icon info -message {} -parent . -title {} -type ok}
        foreach {option value} [Pairs $args] {set o([Choose option [lsort [array names o]] $option]) $value}
        set types {
            abortretryignore {abort retry ignore} ok ok okcancel {ok cancel} retrycancel {retry cancel}
            yesno {yes no} yesnocancel {yes no cancel}
        }
        set names [dict get $types [Choose "-type value" [dict keys $types] $o(-type)]]
        set default [if {$o(-default) eq ""} {lindex $names 0} else {Choose "-default value" $names $o(-default)}]
        set icons {error {× #b3261e} info {i #2a5bb8} question {? #2a5bb8} warning {! #8a5600}}
        lassign [dict get $icons [Choose "-icon value" [dict keys $icons] $o(-icon)]] sign color
        Find $o(-parent)
        # Closing it never agrees to anything.
        set escape [expr {"abort" in $names ? "abort" : [lindex $names end]}]

        set box [toplevel .messageBox[incr lastBox] -class Dialog -padx 8 -pady 8]
        wm::title $box $o(-title)
        label $box.icon -text $sign -width 3 -pady 3 -background $color -foreground white -font TkHeadingFont
        message $box.message -text $o(-message) -font TkHeadingFont
        grid::configure $box.icon $box.message -sticky w -padx 6
        if {$o(-detail) ne ""} {grid::configure x [message $box.detail -text $o(-detail)] -sticky w -padx 6}
        grid::configure [frame $box.buttons] - -sticky e -pady {12 0}
        grid::columnconfigure $box 1 -weight 1
        foreach name $names {
            button $box.buttons.$name -text [string map {Ok OK} [string totitle $name]] -width 6 \
                -default [expr {$name eq $default ? "active" : "normal"}] \
                -command [list ::set ::tk::answers($box) $name]
            pack::configure $box.buttons.$name -side left -padx 2
        }
        foreach sequence {<Escape> <Destroy>} {Bind $box $sequence [list ::set ::tk::answers($box) $escape]}

        lassign [list $grab $focus] oldGrab oldFocus
        Grab $box
        Focus $box.buttons.$default
        try {
            vwait ::tk::answers($box)
            set answers($box)
        } finally {
            Destroy $box
            unset answers($box)
            if {[Exists $oldGrab]} {Grab $oldGrab}
            if {[Exists $oldFocus]} {Focus $oldFocus}
        }
    }

    Publish tk_messageBox MessageBox
}
