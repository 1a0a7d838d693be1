# The commands about windows as a whole: wm, winfo, focus, grab, tkwait and destroy.

namespace eval ::tk {
    variable focus {}
    variable lastFocus 0
    variable grab {}

    proc Focus {args} {
        variable focus; variable lastFocus
        if {[lindex $args 0] eq "-force"} {set args [lrange $args 1 end]}
        if {![llength $args] || [lindex $args 0] in {-displayof -lastfor}} {return $focus}
        if {[llength $args] > 1} {Usage "focus ?-force? ?window?"}
        if {[lindex $args 0] eq ""} return
        [Find [lindex $args 0]] Field focused [incr lastFocus]
        set focus [lindex $args 0]
        Stale
    }

    # A grab is always local: it blocks only the agent's own windows.
    proc Grab {args} {
        variable grab
        set path [lindex $args end]
        switch -glob -- [lindex $args 0] {
            current {return $grab}
            status {return [expr {$grab eq $path ? "local" : "none"}]}
            release {if {$grab eq $path} {set grab {}}}
            set - -global - .* {
                Find $path
                set grab $path
            }
            default {Usage "grab ?-global? window"}
        }
        Stale
    }

    # Windows lie side by side, and widgets do not overlap.
    proc Restack {path args} {
        Find $path
        return
    }

    Publish destroy Destroy
    Publish focus Focus
    Publish grab Grab
    Publish lower Restack
    Publish raise Restack
    PublishFamily tkwait {}
    PublishFamily winfo {
        atom atomname cells colormapfull containing depth geometry id interps pathname pointerx
        pointerxy pointery rootx rooty screen screencells screendepth screenheight screenmmheight
        screenmmwidth screenvisual screenwidth server visual visualid visualsavailable vrootheight
        vrootwidth vrootx vrooty x y
    }
    PublishFamily wm {
        aspect attributes client colormapwindows command focusmodel forget frame grid group
        iconbitmap iconify iconmask iconphoto iconposition iconwindow manage overrideredirect
        positionfrom sizefrom stackorder
    }
}

namespace eval ::tk::tkwait {
    proc variable {name} {uplevel #0 [list ::vwait $name]}

    proc visibility {window} {
        Find $window
        update idletasks
    }

    proc window {window} {
        Find $window
        vwait ::tk::paths($::tk::ids($window))
    }
}

namespace eval ::tk::winfo {
    proc children {window} {
        Find $window
        dict keys $::tk::children($window)
    }

    proc class {window} {[Find $window] Field class}

    proc exists {window} {Exists $window}

    proc fpixels {window number} {Distance $number}

    proc pixels {window number} {expr {round([Distance $number])}}

    proc rgb {window colorName} {
        set color [Color $colorName]
        lmap shift {16 8 0} {expr {($color >> $shift & 255) * 257}}
    }

    proc ismapped {window} {viewable $window}

    proc viewable {window} {
        Find $window
        IsViewable $window
    }

    proc manager {window} {
        if {[toplevel $window] eq $window} {string cat wm} else {ManagerOf $window}
    }

    proc name {window} {
        Find $window
        Tail $window
    }

    proc parent {window} {
        Find $window
        Parent $window
    }

    proc toplevel {window} {
        Find $window
        ToplevelOf $window
    }

    # Only the browser knows a widget's rendered size.
    proc Size {window option} {
        if {[class $window] ne "Canvas"} {Unsupported "asking for the size of any widget but a canvas"}
        Pixels [[Find $window] cget $option]
    }

    proc height {window} {Size $window -height}

    proc reqheight {window} {Size $window -height}

    proc reqwidth {window} {Size $window -width}

    proc width {window} {Size $window -width}
}

namespace eval ::tk::wm {
    proc Field {window name args} {
        set it [Find $window]
        if {![dict exists $::tk::toplevels $window]} {
            Fail [list LOOKUP TOPLEVEL $window] "window \"$window\" isn't a top-level window"
        }
        if {![llength $args]} {return [$it Field $name]}
        $it Field $name {*}$args
        $it Restyle
        Stale
    }

    proc title {window args} {
        if {[llength $args] > 1} {Usage "wm title window ?newTitle?"}
        Field $window title {*}$args
    }

    proc state {window args} {
        Field $window state {*}[lmap state $args {Choose argument {normal withdrawn} $state}]
    }

    proc deiconify {window} {state $window normal}

    proc withdraw {window} {state $window withdrawn}

    proc protocol {window args} {
        set all [Field $window protocols]
        lassign $args name command
        switch [llength $args] {
            0 {dict keys $all}
            1 {if {[dict exists $all $name]} {dict get $all $name}}
            2 {Field $window protocols [dict filter [dict replace $all $name $command] value ?*]}
            default {Usage "wm protocol window ?name? ?command?"}
        }
    }

    # The console decides where a window goes and how it is framed, as a window manager may.
    proc Hint {window name default words} {
        set hints [dict merge [list $name $default] [Field $window hints]]
        if {![llength $words]} {return [dict get $hints $name]}
        Field $window hints [dict replace $hints $name [join $words]]
    }

    proc geometry {window args} {
        if {![regexp {^(\d+x\d+)?([-+]-?\d+[-+]-?\d+)?$} [join $args]]} {
            Fail {VALUE GEOMETRY} "bad geometry specifier \"[join $args]\""
        }
        Hint $window geometry 1x1+0+0 $args
    }

    proc iconname {window args} {Hint $window iconname {} $args}

    proc maxsize {window args} {Hint $window maxsize {10000 10000} $args}

    proc minsize {window args} {Hint $window minsize {1 1} $args}

    proc resizable {window args} {Hint $window resizable {1 1} $args}

    proc transient {window args} {Hint $window transient {} $args}
}
