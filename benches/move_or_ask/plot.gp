# Draws the experiment. Before this come `percentages`, a list of percentages, and the table $times, with
# the columns: percentage, round trip, and then measured and predicted for move, ask and copy.

set terminal svg size 900,380 dynamic font "sans-serif,13" background "white"
set multiplot layout 1,words(percentages) margins 0.11,0.985,0.24,0.91 spacing 0.025
set logscale xy
set xrange [0.8:380]
set yrange [0.01:40]
set xtics (1, 3, 10, 30, 100, 300) nomirror
set ytics nomirror
set border 3
set grid linetype 1 linecolor "#e4e4e4"
set xlabel "round trip, ms"
set ylabel "time for the search, s"

array names = ["a travelling agent", "remote calls", "copying the data"]
array colours = [0x0072b2, 0xd55e00, 0x009e73]
array marks = [7, 9, 5]

# A key can be no wider than its panel, so each panel names one way.
do for [panel = 1:words(percentages)] {
    share = word(percentages, panel)
    set key at screen 0.3 * panel - 0.04, 0.04 center center samplen 1 reverse Left
    set title share."% of the documents are wanted"
    delay(_) = column(1) == real(share) ? column(2) : NaN
    plot for [way = 1:3] $times using (delay(0)):(column(2 * way + 2)) notitle \
             with lines linewidth 1.5 linecolor rgb colours[way], \
         for [way = 1:3] $times using (delay(0)):(column(2 * way + 1)) title (way == panel ? names[way] : "") \
             with points pointtype marks[way] pointsize 0.7 linecolor rgb colours[way]
    unset ylabel
    set format y ""
}
unset multiplot
