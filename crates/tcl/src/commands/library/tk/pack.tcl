# pack, which puts each widget against a side of the remaining space.

::tk::PublishFamily pack {}

namespace eval ::tk::pack {
    proc configure {args} {
        set count [lsearch [list {*}$args -] -*]
        if {!$count} {Fail {VALUE WINDOW_PATH} "bad argument \"[lindex $args 0]\": must be name of window"}
        set given {}
        set place {}
        foreach {option value} [Pairs [lrange $args $count end]] {
            set option [Choose option {-after -anchor -before -expand -fill -in -ipadx -ipady -padx -pady -side} $option]
            if {$option in {-after -before -in}} {
                set place [list $option $value]
            } else {
                dict set given $option [Checked $option $value]
            }
        }
        foreach path [lrange $args 0 $count-1] {
            set slot [dict merge [list -in [Parent $path]] {
                -anchor center -expand 0 -fill none -ipadx 0 -ipady 0 -padx 0 -pady 0 -side top
            } [Slot pack $path] $given]
            Put $path $slot {*}$place
            if {$place ne ""} {set place [list -after $path]}
        }
    }

    proc Checked {option value} {
        switch -- $option {
            -anchor {Choose anchor {n ne e se s sw w nw center} $value}
            -expand {Bool $value}
            -fill {Choose "fill style" {none x y both} $value}
            -side {Choose side {top bottom left right} $value}
            -ipadx - -ipady {Pixels $value}
            -padx - -pady {lrange [Pad $value] 0 [llength $value]-1}
        }
    }

    proc Put {path slot {relation {}} {other {}}} {
        set master [dict get $slot -in]
        if {$relation eq "-in"} {
            set master $other
        } elseif {$relation ne ""} {
            if {[Slot pack $other] eq ""} {Fail {PACK NOT_PACKED} "window \"$other\" isn't packed"}
            set master $::tk::masters($other)
        }
        Manage pack $path $master [dict remove $slot -in]
        if {$relation eq "" || $other eq $path} return
        set order [dict remove $::tk::slaves($master) $path]
        set at [expr {$relation eq "-in" ? [dict size $order] :
            [lsearch -exact [dict keys $order] $other] + ($relation eq "-after")}]
        set ::tk::slaves($master) [linsert $order [expr {2 * $at}] $path {}]
    }

    proc forget {args} {Forget pack $args}

    proc info {window} {
        set slot [Slot pack $window]
        if {$slot eq ""} {Fail {PACK NOT_PACKED} "window \"$window\" isn't packed"}
        return $slot
    }

    proc propagate {window args} {Propagate $window {*}$args}

    proc slaves {window} {SlavesOf pack $window}

    proc content {window} {slaves $window}

    # Each slave takes a row or a column at the edge of the remaining cells, and spans them on the other
    # axis. One row and one column remain, and get the surplus space unless a slave expands.
    proc Arrange {master} {
        set paths [Slaves $master]
        set sides [lmap path $paths {dict get $::tk::slots($path) -side}]
        set height [expr {[llength [lsearch -all -regexp $sides {top|bottom}]] + 1}]
        set width [expr {[llength $sides] - $height + 2}]
        lassign [list 0 $height 0 $width] top bottom left right
        lassign [list [lrepeat $height 0] [lrepeat $width 0]] rows columns
        set cells [lmap path $paths side $sides {
            set slot $::tk::slots($path)
            lassign [list [list $top $bottom] [list $left $right]] down across
            switch $side {
                top {set down [list $top [incr top]]}
                bottom {set down [lreverse [list $bottom [incr bottom -1]]]}
                left {set across [list $left [incr left]]}
                right {set across [lreverse [list $right [incr right -1]]]}
            }
            if {[dict get $slot -expand]} {
                if {$side in {top bottom}} {lset rows [lindex $down 0] 1} else {lset columns [lindex $across 0] 1}
            }
            set align [Anchor [dict get $slot -anchor]]
            if {[dict get $slot -fill] in {x both}} {lset align 0 stretch}
            if {[dict get $slot -fill] in {y both}} {lset align 1 stretch}
            list $path $down $across $align
        }]
        if {1 ni $rows} {lset rows $top 1}
        if {1 ni $columns} {lset columns $left 1}
        list {*}[lmap weights [list $rows $columns] {lmap weight $weights {list weight $weight least 0}}] $cells
    }
}
