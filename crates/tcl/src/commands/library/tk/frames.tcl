# Container widgets and separators.

oo::class create ::tk::Frame {
    superclass ::tk::Widget
    variable o class path

    method Defaults {} {dict merge [next] {-class {} -height 0 -padx 0 -pady 0 -width 0}}

    method Start {words} {
        next $words
        if {$o(-class) ne ""} {set class $o(-class)}
    }

    method Caption {} {}

    method Content {rows columns} {list frame [list caption [my Caption] rows $rows columns $columns]}
}

oo::class create ::tk::Labelframe {
    superclass ::tk::Frame
    variable o

    method Defaults {} {dict merge [next] {-borderwidth 2 -font {} -foreground {} -relief groove -text {}}}

    method Caption {} {set o(-text)}
}

oo::class create ::tk::Toplevel {
    superclass ::tk::Frame
    # `hints` stores, by subcommand, the `wm` settings that have no effect and are only reported back.
    variable path title state protocols hints

    constructor {args} {
        next {*}$args
        lassign [list [Tail $path] normal {} {}] title state protocols hints
        dict set ::tk::toplevels $path {}
    }

    method Look {} {
        set look [next]
        if {[dict exists $hints geometry] && [scan [dict get $hints geometry] %dx%d width height] == 2} {
            dict set look size [list [Pixels $width] [Pixels $height]]
        }
        return $look
    }

    method OnClose {isLive} {
        if {!$isLive} return
        if {![dict exists $protocols WM_DELETE_WINDOW]} {tailcall ::tk::Destroy $path}
        uplevel #0 [dict get $protocols WM_DELETE_WINDOW]
    }
}

oo::class create ::tk::Separator {
    superclass ::tk::Widget

    method Defaults {} {dict merge [next] {-orient horizontal -relief sunken}}

    method Content {args} {list frame {caption {} rows {} columns {}}}
}

# A scrollbar takes no space, because the browser gives each scrollable widget its own.
oo::class create ::tk::Scrollbar {
    superclass ::tk::Widget

    method Defaults {} {dict merge [next] {-command {} -orient vertical -troughcolor {} -width 0}}

    method Missing {} {list activate delta fraction identify}

    method get {} {list 0.0 1.0}

    method set {first last} {}

    method Content {args} {list nothing}
}

namespace eval ::tk {
    PublishWidget frame Frame TFrame
    PublishWidget labelframe Labelframe TLabelframe
    PublishWidget scrollbar Scrollbar TScrollbar
    PublishWidget toplevel Toplevel
    PublishThemed separator Separator TSeparator
}
