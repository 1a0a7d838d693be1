# Group messaging: a post to a group goes to all of its members, wherever they have moved.
#
# A group belongs to an owner, whose agents call it NAME. Others call it OWNER/NAME. Its only state is its
# members' leases. It is open to the owners that its owner's agents listed when they joined.

# Replies have the codes 0 and 1, so a member can distinguish a post from them.
set post_code 2

proc verbs::JOIN {requester group args} {
    set options [parse_options $args {-for 2592000 -owners {}}]
    lassign [resolve_group $requester $group] group_owner name
    set allowed_owners [list_allowed_owners $requester $options]
    if {[string length $allowed_owners] > 1000} {
        reject_request "the list of owners may have at most 1000 characters"
    }
    leases::put_entry $group_owner [list $name [dict get $requester agent]] \
        [list [dict get $requester owner] $allowed_owners] [dict get $options -for]
}

proc verbs::LEAVE {requester group} {
    lassign [parse_group_name $requester $group] group_owner name
    leases::remove_entry $group_owner [list $name [dict get $requester agent]]
}

proc verbs::MEMBERS {requester group} {
    lindex [resolve_group $requester $group] 2
}

# Returns the members that were sent the post, and those skipped because of too many undelivered messages.
proc verbs::POST {requester group text} {
    lassign [resolve_group $requester $group] group_owner name members
    set post [dict filter $requester key agent owner server owner-authenticated]
    dict set post group $group_owner/$name
    dict set post text $text
    set outcome {sent {} missed {}}
    foreach member $members {
        if {$member eq [dict get $requester agent]} continue
        try {
            agent_send -nonblocking $member $::post_code $post
            dict lappend outcome sent $member
        } trap {AGENT LIMIT} {} {
            dict lappend outcome missed $member
        } trap {AGENT UNREACHABLE} {} {
            leases::remove_entry $group_owner [list $name $member]
        }
    }
    return $outcome
}

proc parse_group_name {requester group} {
    if {![regexp {^(?:([^/]{1,64})/)?([\w.-]{1,64})$} [string tolower $group] -> group_owner name]} {
        reject_request "a group is NAME or OWNER/NAME, and a name has up to 64 letters, digits, dots and dashes"
    }
    if {$group_owner eq ""} {
        set group_owner [dict get $requester owner]
    }
    list $group_owner $name
}

# Returns a group's owner, name and members, or throws if it is not open to the requester.
proc resolve_group {requester group} {
    lassign [parse_group_name $requester $group] group_owner name
    set members {}
    set admitted_owners [dict create $group_owner {}]
    dict for {key entry} [leases::get_entries $group_owner] {
        if {[lindex $key 0] ne $name} continue
        lassign $entry owner allowed_owners
        dict set members [lindex $key 1] $owner
        if {$owner eq $group_owner} {
            foreach allowed_owner $allowed_owners {dict set admitted_owners $allowed_owner {}}
        }
    }
    set admitted_owners [dict keys $admitted_owners]
    if {![is_owner_allowed $admitted_owners [dict get $requester owner]]} {
        reject_request "$group_owner/$name is not open to [dict get $requester owner]:\
            an agent of $group_owner opens it by joining with -owners"
    }
    set members [dict filter $members script {member owner} {is_owner_allowed $admitted_owners $owner}]
    list $group_owner $name [dict keys $members]
}

serve_requests 65536
