# Follow one request through the logs of the hosts that handled it, and print its lines in order.
#
#     HOST$ wayfare allow YOU read FOLDER --via EARLIER
#     HOME$ wayfare run examples/follow-request.tcl FOLDER REQUEST FIRST_HOST
#
# Give --via for each host that a request may pass before HOST. In `run`, a %h in FOLDER stands for
# each host's name. A line of a log starts with its time, and names the next host if there is one:
#
#     2031-05-04T10:00:01Z id=7f3a next=db1 query sent
#
# The logs stay where they are, and only the lines that match travel.

proc find_matching_lines {path request} {
    set log [open $path]
    try {
        if {[file extension $path] eq ".gz"} {
            zlib push gunzip $log
        }
        fconfigure $log -encoding utf-8
        set lines {}
        while {[gets $log line] >= 0} {
            if {[string first " id=$request " "$line "] >= 0} {
                lappend lines $line
            }
        }
        return $lines
    } finally {
        close $log
    }
}

if {$argc != 3} {
    puts stderr "usage: wayfare run follow-request.tcl FOLDER REQUEST FIRST_HOST"
    exit 2
}
lassign $argv directory request first_host

# The route grows as the logs name more hosts. Each is visited once, so a loop in it is harmless.
set route [list $first_host]
set matches {}
set status 0
for {set hop_index 0} {$hop_index < [llength $route]} {incr hop_index} {
    set host [lindex $route $hop_index]
    try {
        agent_jump $host
        set log_directory [string map [list %h $host] $directory]
        foreach path [glob -nocomplain -types f -directory $log_directory *.log *.log.*] {
            foreach line [find_matching_lines $path $request] {
                lappend matches [list $host $line]
                if {[regexp { next=(\S+)} $line -> next] && $next ni $route} {
                    lappend route $next
                }
            }
        }
    } on error reason {
        puts stderr "the trail breaks at $host: $reason"
        set status 1
    }
}

foreach entry [lsort -index 1 $matches] {
    puts [join $entry ": "]
}
if {[llength $matches] == 0} {
    error "found no line with id=$request"
}
exit $status
