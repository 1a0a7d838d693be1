# Code shared by all service agents. It is prepended to each service's script.
#
# A request is a list that starts with a verb, and the proc of that name in ::verbs answers it. Its
# first argument is the requester: the message's security facts, and the sender's id as `agent`. The words
# of a request are only ever arguments, because a service has the rights of the host's user.
#
# A service is an ordinary agent, so its variables persist across restarts without explicit saving.

namespace eval verbs {}

# Requests from a host whose confidence is below this are rejected.
set min_confidence 50

proc reject_request {reason} {
    throw {SERVICE REFUSED} $reason
}

# Serves requests of up to `max_length` characters forever.
proc serve_requests {max_length} {
    while 1 {
        lassign [receive_request] requester request
        try {
            check_request $requester $request $max_length
            send_reply $requester 0 [dispatch_request $requester $request]
        } on error reason {
            send_reply $requester 1 $reason
        }
    }
}

# Returns the requester and the request, or an empty list on timeout. `args` are agent_receive's options.
proc receive_request {args} {
    set sender [agent_receive code request -security requester {*}$args]
    if {$sender eq "-1"} return
    list [dict replace $requester agent $sender] $request
}

proc check_request {requester request max_length} {
    if {[dict get $requester confidence] < $::min_confidence} {
        reject_request "$::agent(local-server) takes no requests from [dict get $requester server]:\
            see \[trust\] in its policy.toml"
    }
    if {[string length $request] > $max_length} {
        reject_request "a request may have at most $max_length characters"
    }
}

proc dispatch_request {requester request} {
    set words [lassign $request verb]
    set verb [string toupper $verb]
    set known [lsort [lmap name [info procs ::verbs::*] {namespace tail $name}]]
    if {$verb ni $known} {
        reject_request "unknown request: must be one of [join $known {, }]"
    }
    try {
        ::verbs::$verb $requester {*}$words
    } trap {TCL WRONGARGS} reason {
        reject_request [string map {::verbs:: {} { requester} {}} $reason]
    }
}

# A requester that has exited, or whose mailbox is full, must not block the others.
proc send_reply {requester code text} {
    try {
        agent_send -nonblocking [dict get $requester agent] $code $text
    } trap AGENT {} {}
}

# Returns `defaults` overridden by the options in `given`.
proc parse_options {given defaults} {
    foreach {name value} $given {
        if {![dict exists $defaults $name] || [llength $given] % 2} {
            reject_request "bad option \"$name\": must be one of [join [dict keys $defaults] {, }], with a value"
        }
    }
    dict merge $defaults $given
}

# Returns the owners listed in the -owners option, plus the requester's own.
proc list_allowed_owners {requester options} {
    list [dict get $requester owner] {*}[string tolower [dict get $options -owners]]
}

proc is_owner_allowed {owners owner} {
    expr {$owner in $owners || "*" in $owners}
}

# A table of entries per owner. A service is not notified when an agent exits, so each entry is a
# lease: it expires unless it is renewed.
namespace eval leases {
    variable table {}
    variable most_each 2500
    variable max_entries 10000
    variable max_seconds [expr {90 * 86400}]

    proc put_entry {owner key entry seconds} {
        variable table
        variable max_seconds
        if {![string is entier -strict $seconds] || $seconds < 1 || $seconds > $max_seconds} {
            reject_request "-for takes whole seconds, from 1 to $max_seconds"
        }
        if {![dict exists $table $owner $key]} {
            ensure_capacity $owner
        }
        dict set table $owner $key [list [expr {[clock seconds] + $seconds}] $entry]
        return
    }

    proc remove_entry {owner key} {
        variable table
        if {[dict exists $table $owner $key]} {
            dict unset table $owner $key
        }
        return
    }

    # Returns the owners that have entries.
    proc list_owners {} {
        variable table
        dict keys $table
    }

    # Removes the expired entries of `owner`, and returns the rest by key.
    proc get_entries {owner} {
        variable table
        if {![dict exists $table $owner]} return
        set now [clock seconds]
        dict map {key lease} [dict get $table $owner] {
            lassign $lease until entry
            if {$until < $now} {
                remove_entry $owner $key
                continue
            }
            set entry
        }
    }

    proc ensure_capacity {owner} {
        variable most_each
        variable max_entries
        if {[has_capacity $owner]} return
        foreach holder [list_owners] {get_entries $holder}
        if {![has_capacity $owner]} {
            reject_request "the table is full: it holds $most_each entries for an owner, and $max_entries in all"
        }
    }

    proc has_capacity {owner} {
        variable table
        variable most_each
        variable max_entries
        set sizes [dict map {holder leases} $table {dict size $leases}]
        dict incr sizes $owner 0
        expr {[dict get $sizes $owner] < $most_each && [tcl::mathop::+ {*}[dict values $sizes]] < $max_entries}
    }
}

