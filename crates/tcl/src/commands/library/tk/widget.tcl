# The base class of widgets: options, linked variables, and the common fields of a snapshot.
#
# A widget's command is its object, and its subcommands are the methods in lower case.

namespace eval ::tk {
    # Keyed by option: its name in Tk's database, and the command that validates a value.
    variable options {}
    proc Declare {table} {
        foreach {check names} $table {
            foreach name $names {dict set ::tk::options -[string tolower $name] [list $name $check]}
        }
    }

    Declare {
        Any {
            class command cursor invalidCommand label listVariable offValue onValue selectMode show
            takeFocus text textVariable validateCommand value variable xScrollCommand yScrollCommand
        }
        Anchor anchor
        Bool {exportSelection indicatorOn showValue undo}
        Color {
            activeBackground activeForeground background disabledBackground disabledForeground
            foreground highlightBackground highlightColor insertBackground readonlyBackground
            selectBackground selectColor selectForeground troughColor
        }
        Distance {
            borderWidth height highlightThickness insertWidth length padX padY sliderLength width
            wrapLength
        }
        Font font
        Int {aspect underline}
        Justify justify
        Padding padding
        Real {from resolution tickInterval to}
        Region scrollRegion
        {Choose activestyle {dotbox none underline}} activeStyle
        {Choose default {active disabled normal}} default
        {Choose orient {horizontal vertical}} orient
        {Choose relief {flat groove raised ridge solid sunken}} relief
        {Choose state {active disabled normal readonly}} state
        {Choose validate {all key focus focusin focusout none}} validate
        {Choose wrap {char none word}} wrap
    }

    variable synonyms {
        -bd -borderwidth -bg -background -fg -foreground -invcmd -invalidcommand -vcmd -validatecommand
    }
    variable missingOptions {
        -autoseparators -bigincrement -bitmap -blockcursor -closeenough -colormap -compound -confine
        -container -digits -elementborderwidth -endline -image -inactiveselectbackground
        -insertborderwidth -insertofftime -insertontime -insertunfocussed -jump -labelanchor
        -labelwidget -maxundo -menu -offrelief -offset -overrelief -repeatdelay -repeatinterval -screen
        -selectborderwidth -selectimage -setgrid -sliderrelief -spacing1 -spacing2 -spacing3 -startline
        -style -tabs -tabstyle -tristateimage -tristatevalue -use -visual -xscrollincrement
        -yscrollincrement
    }

    # Registers a widget type under its classic name and, if it has a class there, in ttk.
    proc PublishWidget {name kind {themedClass {}}} {
        foreach command [list $name tk::$name] {Publish $command Make $command $kind [string totitle $name]}
        if {$themedClass ne ""} {PublishThemed $name $kind $themedClass}
    }

    proc PublishThemed {name kind class} {
        oo::class create Themed$kind [list superclass ::tk::Themed ::tk::$kind]
        Publish ttk::$name Make ttk::$name Themed$kind $class
    }

    proc Make {command kind class args} {
        if {![llength $args]} {Usage "$command pathName ?-option value ...?"}
        Find .
        Create $kind $class {*}$args
    }
}

namespace eval ::ttk {}

oo::class create ::tk::Widget {
    # `o` holds the options, and `links` maps an option to the variable that it names.
    variable path class o links look tags focused

    constructor {pathName className} {
        namespace path [list {*}[namespace path] ::tk]
        lassign [list $pathName $className {} {} 0] path class links tags focused
        array set o [my Defaults]
    }

    destructor {
        foreach option [dict keys $links] {my Unlink $option}
        Remove $path
    }

    unexport destroy

    method Defaults {} {
        return {
            -background {} -borderwidth 0 -cursor {} -highlightbackground {} -highlightcolor {}
            -highlightthickness 0 -relief flat -takefocus {}
        }
    }

    # The subcommands that only the real Tk has.
    method Missing {} {}

    method unknown {args} {
        if {![llength $args]} {Usage "$path option ?arg ...?"}
        set methods [lsearch -all -inline -not [info object methods [self] -all] unknown]
        tailcall my [Subcommand $path $methods [my Missing] [lindex $args 0]] {*}[lrange $args 1 end]
    }
    unexport unknown

    method Self {} {self}

    method Field {name args} {
        my variable $name
        set $name {*}$args
    }

    method Option {word} {
        if {[info exists o($word)]} {return $word}
        if {$word in $::tk::missingOptions} {Unsupported "the option \"$word\""}
        set found [array names o [string map {* \\* ? \\? [ \\[} $word]*]
        if {[dict exists $::tk::synonyms $word]} {set found [dict get $::tk::synonyms $word]}
        if {[llength $found] != 1 || ![info exists o($found)]} {
            Fail [list LOOKUP OPTION $word] "unknown option \"$word\""
        }
        lindex $found 0
    }

    method cget {option} {set o([my Option $option])}

    method configure {args} {
        if {[llength $args] > 1} {return [my Configure $args]}
        if {![llength $args]} {return [lmap option [lsort [array names o]] {my configure $option}]}
        set option [my Option [lindex $args 0]]
        set name [lindex [dict get $::tk::options $option] 0]
        list $option $name [string toupper $name 0 0] [dict get [my Defaults] $option] $o($option)
    }

    method Start {words} {my Configure $words}

    # Sets the options atomically: on an error, none is changed.
    method Configure {words} {
        set changes {}
        foreach {word value} [Pairs $words] {
            set option [my Option $word]
            set check [lindex [dict get $::tk::options $option] 1]
            if {$value ne "" || [dict get [my Defaults] $option] ne ""} {
                set checked [{*}$check $value]
                if {[lindex $check 0] in {Bool Choose Real}} {set value $checked}
            }
            dict set changes $option $value
        }
        array set o $changes
        my Restyle
        if {[dict exists $changes -validate]} Stale else Redraw
        my Configured $changes
        return
    }

    # Applies the effects of changed options.
    method Configured {changes} {
        foreach option {-textvariable -listvariable -variable} {
            if {![info exists o($option)]} continue
            if {[dict exists $changes $option] || ![dict exists $links $option]} {
                my Link $option
            } elseif {[dict exists $changes -text]} {
                my Traced $option
            }
        }
    }

    # Links the widget to the variable of an option. An unset variable is initialized from `Held`.
    method Link {option} {
        my Unlink $option
        if {$o($option) eq ""} return
        upvar #0 $o($option) value
        if {![info exists value]} {set value [my Held $option]}
        trace add variable value {write unset} [list [namespace which my] Traced $option]
        dict set links $option $o($option)
        my Follow $option $value
    }

    method Unlink {option} {
        if {![dict exists $links $option]} return
        set trace [list [namespace which my] Traced $option]
        uplevel #0 [list ::trace remove variable [dict get $links $option] {write unset} $trace]
        dict unset links $option
    }

    method Traced {option args} {
        Redraw
        if {[lindex $args end] eq "unset"} {return [my Link $option]}
        my Follow $option [uplevel #0 [list ::set [dict get $links $option]]]
    }

    # Sets the variable of an option, if it has one. A trace may leave it with another value.
    method Store {option value} {
        Redraw
        if {[dict exists $links $option]} {set value [uplevel #0 [list ::set $o($option) $value]]}
        my Follow $option $value
    }

    method Held {option} {set o(-text)}

    method Follow {option value} {set o(-text) $value}

    # Returns the input state: normal, disabled or readonly.
    method State {} {expr {[info exists o(-state)] && $o(-state) ne "active" ? $o(-state) : "normal"}}

    method Restyle {} {unset -nocomplain look}

    method Look {} {
        set all [dict merge {
            -foreground {} -font {} -width 0 -height 0 -padx 0 -pady 0 -padding {} -anchor center
            -justify left
        } [array get o]]
        set padding [Padding [dict get $all -padding]]
        if {$padding eq ""} {set padding [Padding [list [dict get $all -padx] [dict get $all -pady]]]}
        list foreground [Color [dict get $all -foreground]] background [Color $o(-background)] \
            font [Font [dict get $all -font]] padding $padding \
            size [list [Pixels [dict get $all -width]] [Pixels [dict get $all -height]]] \
            anchor [Anchor [dict get $all -anchor]] justify [Justify [dict get $all -justify]] \
            has_border [expr {$o(-relief) ne "flat"}]
    }

    method Picture {outline rows columns} {
        if {![info exists look]} {set look [my Look]}
        list {*}$outline look $look content [my Content $rows $columns] \
            is_disabled [expr {[my State] eq "disabled"}]
    }

    # The keys of the bindings that its gestures may fire.
    method Listeners {} {BindTags $path}

    method OnSignal {event} {
        set type [dict get $event type]
        if {$type in {FocusIn KeyPress}} {set ::tk::focus $path}
        Fire $path [BindTags $path] $event
    }

    # An action that does not apply to the widget type is ignored.
    method OnClose {args} {}
    method OnEdit {args} {}
    method OnInvoke {args} {}
    method OnSelect {args} {}
    method OnSlide {args} {}
}

# The ttk state flags, layered over any classic widget.
oo::class create ::tk::Themed {
    variable flags o class

    constructor {args} {
        set flags {}
        next {*}$args
    }

    method Defaults {} {
        set defaults [dict merge [next] {-padding {} -class {}}]
        foreach {option value} {
            -anchor w -justify left -orient horizontal -resolution 0.0 -showvalue 0 -to 1.0
        } {
            if {[dict exists $defaults $option]} {dict set defaults $option $value}
        }
        expr {$class eq "TButton" ? [dict replace $defaults -anchor center] : $defaults}
    }

    method Configured {changes} {
        if {[dict exists $changes -state]} {
            my state [lmap flag {active disabled readonly} {expr {$flag eq $o(-state) ? $flag : "!$flag"}}]
        }
        next $changes
    }

    method State {} {
        expr {"disabled" in $flags ? "disabled" : "readonly" in $flags ? "readonly" : "normal"}
    }

    # Returns the flags in a state specification, each with whether it is to be set.
    method Specified {stateSpec} {
        concat {*}[lmap word $stateSpec {
            set flag [string trimleft $word !]
            if {$flag ni {active alternate background disabled focus hover invalid pressed readonly selected}} {
                Fail {VALUE STATE} "Invalid state name $flag"
            }
            list $flag [expr {$flag eq $word}]
        }]
    }

    method Flags {} {
        expr {[info object isa typeof [self] ::tk::Toggle] && [my IsOn] ? [concat $flags selected] : $flags}
    }

    method state {args} {
        if {![llength $args]} {return [my Flags]}
        Redraw
        lmap {flag isSet} [my Specified {*}$args] {
            if {($flag in $flags) == $isSet} continue
            set flags [expr {$isSet ? [concat $flags $flag] : [lsearch -all -inline -not $flags $flag]}]
            expr {$isSet ? "!$flag" : $flag}
        }
    }

    method instate {stateSpec {script {}}} {
        set holds 1
        foreach {flag isSet} [my Specified $stateSpec] {
            if {($flag in [my Flags]) != $isSet} {set holds 0}
        }
        if {$script eq ""} {return $holds}
        if {$holds} {tailcall ::eval $script}
    }
}

# A widget that the browser scrolls, so the script always sees its whole content as visible.
oo::class create ::tk::Scrolled {
    superclass ::tk::Widget

    method Defaults {} {dict merge [next] {-xscrollcommand {} -yscrollcommand {} -state normal}}

    method xview {args} {if {![llength $args]} {list 0.0 1.0}}

    method yview {args} {
        switch -- [lindex $args 0] {
            {} {list 0.0 1.0}
            moveto {my MoveTo [Clamp [Real [lindex $args 1]] 0 1]}
            scroll {}
            default {my see [lindex $args end]}
        }
    }

    method MoveTo {fraction} {}
}
