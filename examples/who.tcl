# Who is logged in? One agent visits each host in turn, asks there, and reports home.
#
#     wayfare run examples/who.tcl HOST...
#
# Each host must let the tour run `who`, and trust the hosts that it visits first:
#
#     wayfare allow OWNER exec /usr/bin/who --via HOST --via HOST...

# The report is an ordinary local variable. It travels with the proc, and so does the loop.
proc visit_hosts {hosts} {
    global agent
    set report {}
    foreach host $hosts {
        try {
            agent_jump $host
            lappend report $agent(local-server) [list_sessions]
        } trap {AGENT UNREACHABLE} reason {
            lappend report $host [list "unreachable: $reason"]
        } on error reason {
            lappend report $host [list "failed: $reason"]
        }
    }
    return $report
}

proc list_sessions {} {
    set lines [split [exec who] \n]
    if {[llength $lines] == 0} {
        return [list "nobody is logged in"]
    }
    return $lines
}

if {$argc == 0} {
    puts stderr "usage: wayfare run who.tcl HOST..."
    exit 2
}

# A child visits the hosts, and its result arrives as a message: code 0, or 1 for an error.
set hosts $argv
agent_submit $agent(local-server) -vars hosts -procs visit_hosts list_sessions -script {visit_hosts $hosts}
agent_receive code report
if {$code != 0} {
    error "the tour failed: $report"
}

foreach {host lines} $report {
    puts "$host:"
    foreach line $lines {
        puts "    $line"
    }
}
