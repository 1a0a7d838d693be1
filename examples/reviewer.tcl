# Joins a CO4 group and votes on every proposal by a rule: a change may only add facts, and only
# with subjects that begin with PREFIX. Everything else is rejected, except registrations.
#
#   wayfare run --detach examples/reviewer.tcl NAME GROUP PREFIX

if {[llength $argv] != 3} {
    puts stderr "usage: reviewer.tcl NAME GROUP PREFIX"
    exit 2
}
lassign $argv name group prefix

# Returns the reason to reject `request`, or an empty string if it is acceptable.
proc find_objection {request prefix} {
    while {[kqml verb $request] eq "forward"} {
        set request [kqml get $request :content]
    }
    switch -- [kqml verb $request] {
        register {return}
        achieve - tell {}
        default {return "a person must decide on [kqml verb $request]"}
    }
    if {[string trim [kqml get $request :retract ""]] ne ""} {
        return "it retracts facts"
    }
    # A change comes as N-Triples: one fact a line, with its subject first.
    foreach fact [split [string trim [kqml get $request :content ""]] \n] {
        if {[string first <$prefix $fact] != 0} {
            return "[lindex [split $fact] 0] is outside $prefix"
        }
    }
}

agent_name -global $name
kqml send $group [kqml build register :sender $name :receiver $group :reply-with join :content $group]

while 1 {
    # The :sender field can be forged, so -from filters by the message's actual sender.
    kqml receive message -from $group
    switch -- [kqml verb $message] {
        ask-all {
            set reason [find_objection [kqml get $message :content] $prefix]
            set vote [expr {$reason eq "" ? "accept" : "reject"}]
            kqml reply $message reply :sender $name :content $vote :comment [kqml string $reason]
            puts [string trim "[kqml get $message :reply-with] $vote $reason"]
        }
        notify {
            if {[kqml get $message :content] eq "reject"} {error "$group has turned $name down"}
        }
        error {
            puts stderr "$group says: [kqml get $message :content {}]"
        }
    }
}
