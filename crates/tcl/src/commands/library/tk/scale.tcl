# The scale widget: a numeric slider.

oo::class create ::tk::Scale {
    superclass ::tk::Widget
    variable o class current

    constructor {args} {
        set current 0
        next {*}$args
    }

    method Defaults {} {
        set defaults [dict merge [next] {
            -activebackground {} -command {} -font {} -foreground {} -from 0.0 -label {} -length 100
            -orient vertical -resolution 1.0 -showvalue 1 -sliderlength 30 -state normal
            -tickinterval 0.0 -to 100.0 -troughcolor {} -variable {} -width 15
        }]
        expr {$class eq "Scale" ? $defaults : [dict replace $defaults -value 0]}
    }

    method Missing {} {list coords identify}

    method Configured {changes} {
        set current [my Fitted [expr {[dict exists $changes -value] ? [Real $o(-value)] : $current}]]
        next $changes
        if {$class eq "Scale" && $o(-variable) ne ""} {my Store -variable $current}
    }

    # Returns the nearest valid value, with as many decimals as the resolution.
    method Fitted {value} {
        set step $o(-resolution)
        if {$step > 0} {set value [expr {round($value / $step) * $step}]}
        set value [Clamp $value {*}[lsort -real [list $o(-from) $o(-to)]]]
        if {$step <= 0} {return $value}
        regexp {\.?(\d*?)0*$} [format %.12f $step] -> decimals
        format %.*f [string length $decimals] $value
    }

    method Held {option} {set current}

    method Follow {option value} {
        if {[string is double -strict $value] && $value == $value} {set current [my Fitted $value]}
        if {[info exists o(-value)]} {set o(-value) $current}
    }

    method get {} {set current}

    method set {value} {
        if {[my State] eq "normal"} {my OnSlide 1 [Real $value]}
        return
    }

    method OnSlide {isLive value} {
        set value [my Fitted $value]
        if {$value == $current} return
        set command $o(-command)
        my Store -variable $value
        if {$isLive && $command ne ""} {uplevel #0 "$command $value"}
    }

    method Look {} {dict replace [next] size {0 0}}

    method Content {args} {
        list scale [list label $o(-label) from $o(-from) to $o(-to) step $o(-resolution) value $current \
            text [if {$o(-showvalue)} {set current}] length [Pixels $o(-length)] \
            is_vertical [expr {$o(-orient) eq "vertical"}]]
    }
}

::tk::PublishWidget scale Scale TScale
