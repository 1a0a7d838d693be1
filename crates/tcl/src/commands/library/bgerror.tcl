# The default handler of background errors. It forwards them to bgerror.

proc ::tcl::Bgerror {msg options} {
    foreach key {-level -code} {
        if {![dict exists $options $key]} {
            return -code error -errorcode {TCL ARGUMENT MISSING} "missing return option \"$key\""
        }
        if {[catch {format %d [dict get $options $key]} complaint]} {return -code error $complaint}
    }
    set code [expr {[dict get $options -level] ? 2 : [dict get $options -code]}]
    switch -- $code {
        0 return
        1 {}
        3 {set msg {invoked "break" outside of a loop}}
        4 {set msg {invoked "continue" outside of a loop}}
        default {set msg "command returned bad code: $code"}
    }
    set trace $msg
    if {$code == 1 && [dict exists $options -errorinfo]} {set trace [dict get $options -errorinfo]}
    if {[dict exists $options -errorcode]} {set ::errorCode [dict get $options -errorcode]}
    set ::errorInfo $trace
    switch [catch {uplevel #0 [list bgerror $msg]} complaint] {
        1 {
            if {[namespace which ::bgerror] ne ""} {
                set trace "bgerror failed to handle background error.\n    Original error:\
                    $msg\n    Error in bgerror: $complaint"
            }
            catch {puts stderr $trace}
        }
        3 {return -code break}
    }
    return
}
