# Search collections of text files on several hosts, while the laptop is closed.
#
#     HOST$ wayfare allow YOU read FOLDER --via HUB
#     HOME$ wayfare run --detach examples/search.tcl HUB "WORD..." HOST:FOLDER...
#     HOME$ wayfare wait ID
#
# The agent moves to HUB, a host that stays on, and sends a child to each collection from there. It
# drops the duplicates before it comes home, so each document crosses the slow link once.

# Returns the paths of the documents that contain all of `words`, keyed by title and checksum.
proc search_directory {directory words} {
    set hits {}
    foreach path [lsort [glob -types f -directory $directory *.txt]] {
        set file [open $path]
        fconfigure $file -encoding utf-8
        set text [string trim [read $file]]
        close $file
        set normalized [regsub -all {\s+} [string tolower $text] " "]
        if {-1 ni [lmap word $words {string first $word $normalized}]} {
            set title [lindex [split $text \n] 0]
            lappend hits [list $title [zlib crc32 [encoding convertto utf-8 $normalized]]] $path
        }
    }
    return $hits
}

set collections [lassign $argv hub query]
if {$argc < 3 || [lsearch -not $collections ?*:?*] >= 0} {
    puts stderr {usage: wayfare run --detach search.tcl HUB "WORD..." HOST:FOLDER...}
    exit 2
}
set words [regexp -all -inline {\S+} [string tolower $query]]

agent_jump $hub -wait

# Each child starts on the hub and waits independently, so an offline host delays no other.
foreach collection $collections {
    regexp {^([^:]*):(.*)$} $collection -> host directory
    set child [agent_submit $hub -vars host directory words -procs search_directory -script {
        agent_jump $host -wait -time 3600
        search_directory $directory $words
    }]
    dict set searchers $child $host
}

set documents {}
set failures {}
dict for {child host} $searchers {
    agent_receive code hits -from $child
    if {$code != 0} {
        lappend failures "$host: $hits"
        continue
    }
    foreach {document path} $hits {
        dict lappend documents $document $host:$path
    }
}
unset hits

agent_jump $agent(home) -wait

dict for {document locations} $documents {
    puts "[lindex $document 0]\n    [join $locations "\n    "]"
}
if {[llength $failures] > 0} {
    error "not searched:\n[join $failures \n]"
}
