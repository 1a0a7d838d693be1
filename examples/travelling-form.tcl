# Carries a form from host to host, and brings back what each person answered.
#
#     HOST$ wayfare allow YOU screen --via "*"
#     HOME$ wayfare run examples/travelling-form.tcl QUESTION HOST...
#
# Each person finds it under Windows in her own console, which `wayfare console` opens. The window
# is built once. It travels with the agent, so the notes that one person types are there for the next.

package require Tk

if {$argc < 2} {
    puts stderr "usage: wayfare run travelling-form.tcl QUESTION HOST..."
    exit 2
}
set hosts [lassign $argv question]

wm title . "A question from $agent(owner)"
wm protocol . WM_DELETE_WINDOW {set choice skip}

ttk::frame .form -padding 10
ttk::label .form.question -text $question -font {Helvetica 12 bold} -wraplength 360
ttk::label .form.nameLabel -text "Your name"
ttk::entry .form.name -textvariable name
ttk::label .form.answerLabel -text "Answer"
ttk::frame .form.answer
foreach option {Yes No Maybe} {
    set value [string tolower $option]
    pack [ttk::radiobutton .form.answer.$value -text $option -variable answer -value $value] -side left
}
ttk::label .form.notesLabel -text "Notes for all"
text .form.notes -width 30 -height 4 -wrap word -font TkTextFont
ttk::frame .form.buttons
ttk::button .form.buttons.skip -text Skip -command {set choice skip}
ttk::button .form.buttons.send -text Send -default active -command submit_form

grid .form.question - -sticky w -pady {0 8}
grid .form.nameLabel .form.name -sticky ew
grid .form.answerLabel .form.answer -sticky w
grid .form.notesLabel .form.notes -sticky new
grid .form.buttons - -sticky e -pady {8 0}
grid columnconfigure .form 0 -minsize 95
grid columnconfigure .form 1 -weight 1
pack .form.buttons.skip .form.buttons.send -side left
pack .form -fill both -expand 1
bind .form.name <Return> submit_form

proc submit_form {} {
    if {[string trim $::name] eq "" || $::answer eq ""} {
        tk_messageBox -icon warning -title "Not complete" -message "Give your name and an answer."
    } else {
        set ::choice send
    }
}

foreach host $hosts {
    agent_jump $host -wait
    lassign {} name answer
    focus .form.name
    vwait choice
    if {$choice eq "send"} {
        puts "$host: $name says $answer"
    } else {
        puts "$host: skipped"
    }
}
puts "Notes: [.form.notes get 1.0 end-1c]"
destroy .
