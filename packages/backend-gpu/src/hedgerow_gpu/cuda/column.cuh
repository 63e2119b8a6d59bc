// The bins of one of this rank's features.

struct Column {
    i64 first_edge;  // where its edges start among the upper edges of all features
    i64 n_values;  // bins for values; a bin for missing ones, if any, comes next
    i64 categorical;
    i64 zero_bin;  // where an absent sparse entry falls
};
