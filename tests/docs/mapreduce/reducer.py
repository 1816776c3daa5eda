import sys
from itertools import groupby

for status, lines in groupby(sys.stdin, lambda line: line.split("\t")[0]):
    print(status, len(list(lines)), sep="\t")
