# Labels, and the three kinds of button.

oo::class create ::tk::Label {
    superclass ::tk::Widget
    variable o

    method Defaults {} {
        dict merge [next] {
            -activebackground {} -activeforeground {} -anchor center -disabledforeground {} -font {}
            -foreground {} -height 0 -justify center -padx 0 -pady 0 -state normal -text {}
            -textvariable {} -underline -1 -width 0 -wraplength 0
        }
    }

    method Content {args} {list label [list text $o(-text) wrap [Pixels $o(-wraplength)]]}
}

oo::class create ::tk::Message {
    superclass ::tk::Label
    variable o

    method Defaults {} {dict merge [next] {-aspect 150 -justify left}}

    method Look {} {dict replace [next] size {0 0}}

    method Content {args} {
        set width [Pixels $o(-width)]
        list label [list text $o(-text) wrap [expr {$width ? $width : 400}]]
    }
}

oo::class create ::tk::Button {
    superclass ::tk::Label
    variable o

    method Defaults {} {dict merge [next] {-command {} -default disabled}}

    method flash {} {}

    method invoke {} {
        if {[my State] eq "disabled"} return
        set command $o(-command)
        my Press
        uplevel #0 $command
    }

    method Press {} {}

    method OnInvoke {isLive} {if {$isLive} {my invoke} else {my Press}}

    method Content {args} {list button [list text $o(-text) is_default [expr {$o(-default) eq "active"}]]}
}

# A button that is selected while its variable has a given value.
oo::class create ::tk::Toggle {
    superclass ::tk::Button
    variable o current

    constructor {args} {
        set current {}
        next {*}$args
    }

    method Defaults {} {dict merge [dict remove [next] -default] {-indicatoron 1 -selectcolor {}}}

    method Held {option} {if {$option eq "-variable"} {my Off} else {next $option}}

    method Follow {option value} {if {$option eq "-variable"} {set current $value} else {next $option $value}}

    method IsOn {} {string equal $current [my On]}

    method select {} {
        my Store -variable [my On]
        return
    }

    method deselect {} {
        if {[my IsOn]} {my Store -variable [my Off]}
        return
    }
}

oo::class create ::tk::Checkbutton {
    superclass ::tk::Toggle
    variable o path class

    method Defaults {} {
        set variable [if {$class eq "Checkbutton"} {Tail $path} else {set path}]
        dict merge [next] [list -offvalue 0 -onvalue 1 -variable $variable]
    }

    method On {} {set o(-onvalue)}

    method Off {} {set o(-offvalue)}

    method toggle {} {if {[my IsOn]} {my deselect} else {my select}}

    method Press {} {my toggle}

    method Content {args} {list check [list text $o(-text) is_on [my IsOn]]}
}

oo::class create ::tk::Radiobutton {
    superclass ::tk::Toggle
    variable o path

    method Defaults {} {dict merge [next] [list -value [Tail $path] -variable selectedButton]}

    method On {} {set o(-value)}

    method Off {} {}

    method Press {} {my select}

    method Content {args} {
        list radio [list text $o(-text) is_on [my IsOn] group [string trimleft $o(-variable) :]]
    }
}

namespace eval ::tk {
    PublishWidget button Button TButton
    PublishWidget checkbutton Checkbutton TCheckbutton
    PublishWidget label Label TLabel
    PublishWidget message Message
    PublishWidget radiobutton Radiobutton TRadiobutton
}
