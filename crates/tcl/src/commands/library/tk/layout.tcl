# State shared by pack and grid: each widget's master, and each master's geometry manager.

namespace eval ::tk {
    # Keyed by slave: its master and its layout options.
    variable masters
    variable slots
    # Keyed by master: pack or grid, and its slaves in order as the keys of a dictionary.
    variable managers
    variable slaves
    # Keyed by master, as set by the script. A frame always grows to fit its contents.
    variable propagates

    proc Slaves {master} {
        variable slaves
        if {[info exists slaves($master)]} {dict keys $slaves($master)}
    }

    proc ManagerOf {path} {
        variable masters; variable managers
        if {[info exists masters($path)]} {return $managers($masters($path))}
    }

    proc SlavesOf {manager master} {
        variable managers
        Find $master
        if {[info exists managers($master)] && $managers($master) eq $manager} {Slaves $master}
    }

    # Appends a widget to the slaves of a master, unless it is already one of them.
    proc Manage {manager path master slot} {
        variable masters; variable slots; variable managers; variable slaves; variable toplevels
        if {[dict exists $toplevels $path]} {
            Fail {GEOMETRY TOPLEVEL} "can't $manager \"$path\": it's a top-level window"
        }
        if {![info object isa typeof [[Find $master] Self] ::tk::Frame]} {
            Unsupported "putting \"$path\" inside \"$master\", which is no frame,"
        }
        for {set above $master} {$above ne $path && [info exists masters($above)]} {} {set above $masters($above)}
        if {$above eq $path || ![IsWithin $master [Parent $path]] || [ToplevelOf $master] ne [ToplevelOf $path]} {
            Fail {GEOMETRY HIERARCHY} "can't $manager $path inside $master"
        }
        if {[info exists managers($master)] && $managers($master) ne $manager && [Slaves $master] ne [list $path]} {
            Fail {GEOMETRY FIGHT} "cannot use geometry manager $manager inside $master which already\
                has slaves managed by $managers($master)"
        }
        if {[info exists masters($path)] && $masters($path) ne $master} {Unmanage $path}
        lassign [list $master $slot $manager] masters($path) slots($path) managers($master)
        dict set slaves($master) $path {}
        Stale
    }

    proc Unmanage {path} {
        variable masters; variable slots; variable managers; variable slaves
        if {![info exists masters($path)]} return
        set master $masters($path)
        unset masters($path) slots($path)
        dict unset slaves($master) $path
        if {![dict size $slaves($master)]} {unset slaves($master) managers($master)}
        Stale
    }

    proc Forget {manager paths} {
        foreach path $paths {
            if {[ManagerOf $path] eq $manager} {Unmanage $path}
        }
    }

    # Returns a widget's master and layout options, if the given geometry manager manages it.
    proc Slot {manager path} {
        variable masters; variable slots
        Find $path
        if {[ManagerOf $path] eq $manager} {list -in $masters($path) {*}$slots($path)}
    }

    proc Propagate {master args} {
        variable propagates
        Find $master
        if {![llength $args]} {return [expr {![info exists propagates($master)] || $propagates($master)}]}
        set propagates($master) [Bool {*}$args]
        return
    }

    # Left, top, right and bottom.
    proc Margin {slot} {
        lassign [Pad [dict get $slot -padx]] left right
        lassign [Pad [dict get $slot -pady]] top bottom
        list $left $top $right $bottom
    }

    # Returns a master's rows and columns, and its slaves in reading order, each with its grid cell.
    proc Arrange {master} {
        variable managers; variable ids; variable slots
        if {![info exists managers($master)]} {return {{} {} {}}}
        lassign [[set managers($master)]::Arrange $master] rows columns cells
        set places {}
        foreach cell [lsort -integer -index {1 0} [lsort -integer -index {2 0} $cells]] {
            lassign $cell path down across align
            lappend places $path [list parent $ids($master) rows $down columns $across align $align \
                margin [Margin $slots($path)]]
        }
        list $rows $columns $places
    }
}
