# The yellow pages: an agent offers its service under keywords, and others find it by them.
#
# Both sides filter by owner. An offer is shown only to the owners that it lists, and a search
# returns only the offers of the owners that it lists, so no agent is referred to an unlisted owner.

# An agent has one offer, which a later one replaces.
proc verbs::OFFER {requester keywords args} {
    set options [parse_options $args {-about {} -for 86400 -owners {}}]
    if {[llength $keywords] == 0} {
        reject_request "an offer needs a keyword"
    }
    set offer [dict filter $requester key agent owner server owner-authenticated]
    dict set offer keywords [list {*}[string tolower $keywords]]
    dict set offer about [dict get $options -about]
    leases::put_entry [dict get $requester owner] [dict get $requester agent] \
        [list [list_allowed_owners $requester $options] $offer] [dict get $options -for]
}

proc verbs::WITHDRAW {requester} {
    leases::remove_entry [dict get $requester owner] [dict get $requester agent]
}

# Returns the offers that have all of `keywords`.
proc verbs::FIND {requester keywords args} {
    set providers [list_allowed_owners $requester [parse_options $args {-owners {}}]]
    set required_keywords [list {*}[string tolower $keywords]]
    set found {}
    foreach owner [leases::list_owners] {
        if {![is_owner_allowed $providers $owner]} continue
        foreach entry [dict values [leases::get_entries $owner]] {
            lassign $entry audience offer
            if {[is_owner_allowed $audience [dict get $requester owner]] && [has_all_keywords $offer $required_keywords]} {
                lappend found $offer
            }
        }
    }
    return $found
}

proc has_all_keywords {offer required_keywords} {
    foreach keyword $required_keywords {
        if {$keyword ni [dict get $offer keywords]} {return 0}
    }
    return 1
}

serve_requests 1000
