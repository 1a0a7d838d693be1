# Returns the completions of the prefix $word at a prompt, given the text typed before it.
proc ::tcl::Completions {before word} {
    set pattern [::string map {\\ \\\\ * \\* ? \\? [ \\[} $word]*
    regexp {[^\[\{;\n]*$} $before command
    set words [regexp -all -inline {\S+} $command]
    set found {}
    if {[::string index $before end] eq {$} || $words in {set unset incr append lappend parray}} {
        if {[regexp {^([^(]+)\((.*)$} $pattern -> array index]} {
            foreach key [uplevel #0 [list array names $array $index]] {lappend found ${array}($key)}
        } else {
            set found [uplevel #0 [list info vars $pattern]]
        }
    } elseif {[llength $words] == 0} {
        set found [uplevel #0 [list info commands $pattern]]
        set qualifiers [namespace qualifiers $word]
        if {[namespace exists ::$qualifiers]} {
            foreach child [namespace children ::$qualifiers [namespace tail $pattern]] {lappend found ${child}::}
        }
    } elseif {[llength $words] == 1 && [uplevel #0 [list namespace ensemble exists {*}$words]]} {
        set subcommands [uplevel #0 [list namespace ensemble configure {*}$words -subcommands]]
        if {[llength $subcommands] == 0} {
            set subcommands [::dict keys [uplevel #0 [list namespace ensemble configure {*}$words -map]]]
        }
        return [lsort [lsearch -all -inline $subcommands $pattern]]
    } else {
        foreach path [glob -nocomplain -- $pattern] {
            lappend found $path[expr {[::file isdirectory $path] ? "/" : ""}]
        }
        return [lsort $found]
    }
    if {![::string match ::* $word]} {
        set found [lmap name $found {::string trimleft $name :}]
    }
    lsort -unique $found
}
