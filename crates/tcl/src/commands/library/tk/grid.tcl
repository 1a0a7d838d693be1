# grid, which puts widgets in rows and columns.

namespace eval ::tk {
    # Keyed by master, axis and index: the options of each row and column.
    variable tracks
    # Keyed by widget: the options saved by `grid remove`.
    variable removed

    proc ForgetGrid {path} {
        unset -nocomplain ::tk::tracks($path) ::tk::removed($path) ::tk::propagates($path)
    }

    PublishFamily grid {anchor bbox location}
}

namespace eval ::tk::grid {
    variable mostTracks 2000

    proc configure {args} {
        set count [lsearch [list {*}$args -end] -?*]
        set words [lrange $args 0 $count-1]
        set given {}
        foreach {option value} [Pairs [lrange $args $count end]] {
            set option [Choose option {
                -column -columnspan -in -ipadx -ipady -padx -pady -row -rowspan -sticky
            } $option]
            dict set given $option [Checked $option $value]
        }
        set first [lsearch -inline $words .*]
        if {$first eq ""} {Fail {GRID USAGE} "can't tell which frame is meant: name a widget in the row"}
        set master [dict get [dict merge [list -in [Parent $first]] [Former $first] $given] -in]
        set row [if {[dict exists $given -row]} {dict get $given -row} else {lindex [size $master] 1}]
        set column 0
        for {set at 0} {$at < $count} {incr at $span} {
            set word [lindex $words $at]
            set span 1
            if {$word eq "^"} {
                set span [Lengthen $master $row $column]
            } elseif {$word eq "-"} {
                Fail {GRID SHORTCUT_USAGE} "must specify window before shortcut '-'"
            } elseif {$word ne "x"} {
                while {[lindex $words $at+$span] eq "-"} {incr span}
                set slot [dict merge [list -in $master -column $column -row $row] {
                    -columnspan 1 -rowspan 1 -ipadx 0 -ipady 0 -padx 0 -pady 0 -sticky {}
                } [Former $word] $given]
                if {$span > 1} {dict set slot -columnspan $span}
                Manage grid $word [dict get $slot -in] [dict remove $slot -in]
                unset -nocomplain ::tk::removed($word)
                incr column [expr {[dict get $slot -columnspan] - $span}]
            }
            incr column $span
        }
    }

    proc Former {path} {
        upvar #0 ::tk::removed($path) removed
        if {[::info exists removed] && [Exists [dict get $removed -in]]} {return $removed}
        Slot grid $path
    }

    # Extends the row span of the widget above a cell to that cell, and returns its column span.
    proc Lengthen {master row column} {
        foreach path [slaves $master -row [expr {max($row - 1, 0)}] -column $column] {
            dict incr ::tk::slots($path) -rowspan
            return [dict get $::tk::slots($path) -columnspan]
        }
        Fail {GRID SHORTCUT_USAGE} "can't find slave to extend with \"^\""
    }

    proc Checked {option value} {
        switch -- $option {
            -in {set value}
            -column - -row {Number [string range $option 1 end] $value 0}
            -columnspan - -rowspan {Number [string range $option 1 end] $value 1}
            -ipadx - -ipady {Pixels $value}
            -padx - -pady {lrange [Pad $value] 0 [llength $value]-1}
            -sticky {
                if {![regexp -nocase {^[nesw, \t]*$} $value]} {
                    Fail {VALUE STICKY} "bad stickyness value \"$value\": must be a string containing n, e, s, and/or w"
                }
                join [lmap side {n e s w} {if {[string match -nocase *$side* $value]} {set side}}] ""
            }
        }
    }

    proc Number {what value least} {
        variable mostTracks
        if {![string is entier -strict $value] || $value < $least} {
            set kind [expr {$least ? "positive" : "non-negative"}]
            Fail {VALUE INDEX} "bad $what value \"$value\": must be a $kind integer"
        }
        if {$value > $mostTracks} {Fail {VALUE INDEX} "bad $what value \"$value\": must be at most $mostTracks"}
        Int $value
    }

    proc forget {args} {
        Forget grid $args
        foreach path $args {unset -nocomplain ::tk::removed($path)}
    }

    proc remove {args} {
        foreach path $args {
            if {[Slot grid $path] ne ""} {set ::tk::removed($path) [Slot grid $path]}
        }
        Forget grid $args
    }

    proc info {window} {Slot grid $window}

    proc propagate {window args} {Propagate $window {*}$args}

    # Returns the half-open range of rows or columns that a slave occupies.
    proc Reach {path axis} {
        set first [dict get $::tk::slots($path) -$axis]
        list $first [expr {$first + [dict get $::tk::slots($path) -${axis}span]}]
    }

    proc size {window} {
        lmap axis {column row} {
            ::tcl::mathfunc::max 0 {*}[lmap path [SlavesOf grid $window] {lindex [Reach $path $axis] 1}]
        }
    }

    proc slaves {window args} {
        set found [lreverse [SlavesOf grid $window]]
        foreach {option number} [Pairs $args] {
            set axis [string range [Choose option {-column -row} $option] 1 end]
            set found [lmap path $found {
                lassign [Reach $path $axis] from to
                if {$number < $from || $number >= $to} continue
                set path
            }]
        }
        return $found
    }

    proc content {window args} {slaves $window {*}$args}

    proc columnconfigure {master index args} {Tracks column $master $index $args}

    proc rowconfigure {master index args} {Tracks row $master $index $args}

    proc Track {master axis number} {
        upvar #0 ::tk::tracks($master) tracks
        if {[::info exists tracks] && [dict exists $tracks $axis $number]} {return [dict get $tracks $axis $number]}
        return {-minsize 0 -pad 0 -uniform {} -weight 0}
    }

    proc Tracks {axis master indices words} {
        set numbers {}
        foreach index $indices {
            if {$index ne "all" && $index ni [SlavesOf grid $master]} {
                lappend numbers [Number $axis $index 0]
                continue
            }
            foreach path [if {$index eq "all"} {SlavesOf grid $master} else {list $index}] {
                for {lassign [Reach $path $axis] from to} {$from < $to} {incr from} {lappend numbers $from}
            }
        }
        foreach number $numbers {
            set track [Track $master $axis $number]
            if {![llength $words]} {return $track}
            foreach {option value} $words {
                set option [Choose option [dict keys $track] $option]
                if {[llength $words] == 1} {return [dict get $track $option]}
                dict set track $option [switch -- $option {
                    -minsize - -pad {Pixels $value}
                    -uniform {set value}
                    -weight {Number weight $value 0}
                }]
            }
            dict set ::tk::tracks($master) $axis $number $track
        }
        Stale
    }

    proc Arrange {master} {
        set cells [lmap path [Slaves $master] {
            set sticky [dict get $::tk::slots($path) -sticky]
            list $path [Reach $path row] [Reach $path column] [lmap {near far} {w e n s} {
                lindex {center start end stretch} [expr {[string match *$near* $sticky] + 2 * [string match *$far* $sticky]}]
            }]
        }]
        lassign [lmap axis {column row} count [size $master] {
            upvar #0 ::tk::tracks($master) tracks
            if {[::info exists tracks] && [dict exists $tracks $axis]} {
                foreach number [dict keys [dict get $tracks $axis]] {set count [expr {max($count, $number + 1)}]}
            }
            for {lassign {0 {}} number all} {$number < $count} {incr number} {
                set track [Track $master $axis $number]
                lappend all [list weight [dict get $track -weight] least [dict get $track -minsize]]
            }
            set all
        }] columns rows
        list $rows $columns $cells
    }
}
