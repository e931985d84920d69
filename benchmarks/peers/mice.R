# Reads tables with a `replicate` column as CSV, and writes each one's imputations by mice's defaults.
n <- as.integer(commandArgs(trailingOnly = TRUE)[1])
tables <- read.csv(file("stdin"))
completed <- lapply(split(tables, tables$replicate), function(table) {
  number <- table$replicate[1]
  table$replicate <- NULL
  is_binary <- length(unique(na.omit(table$y))) == 2
  if (is_binary) table$y <- factor(table$y)
  long <- mice::complete(mice::mice(table, m = n, seed = number + 1, printFlag = FALSE), "long")
  cbind(replicate = number, long)
})
write.csv(do.call(rbind, completed), stdout(), row.names = FALSE)
