// Lets opsweep's search choose which tilings catccos's sweep binary launches. C++11, with no other dependency.
//
// Copy this file to tests/dynamic_tiling/include/, and make three changes to tests/dynamic_tiling/main.cpp:
//
//    #include "op.h"
//  + #include "opsweep_tilings.h"
//    ...
//    GetTilings(cocTilings, cocTiling, opName, rankSize);
//  + opsweep::KeepWanted(cocTilings, transA, transB);
//    ...
//  - for (size_t i = 0; i < warmUpTimes; i++) {
//  + for (size_t i = 0; i < warmUpTimes && !cocTilings.empty(); i++) {
//
// The last is needed because the warm-up launches cocTilings[0], and a round may want no valid tiling of a shape.
#ifndef OPSWEEP_TILINGS_H
#define OPSWEEP_TILINGS_H

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace opsweep {
namespace detail {

using Row = std::vector<std::string>;

// Launching the wrong tilings would waste a measurement, so every fault ends the program.
[[noreturn]] inline void Fail(const std::string &path, const std::string &what)
{
    std::cerr << "opsweep_tilings.h: " << path << " " << what << std::endl;
    std::exit(2);
}

// A line's cells, in lower case and without spaces, underscores or quotes.
inline Row Cells(const std::string &line)
{
    Row cells(1);
    for (unsigned char letter : line) {
        if (letter == ',') {
            cells.emplace_back();
        } else if (letter < 128 && (std::isalnum(letter) || letter == '.' || letter == '-')) {
            cells.back() += static_cast<char>(std::tolower(letter));
        }
    }
    return cells;
}

// What a tiling has in a column of the file. Add a line here for each parameter that you add to the space.
template <class Tiling>
std::string Cell(const Tiling &tiling, long long transA, long long transB, const std::string &column)
{
    if (column == "m") return std::to_string(tiling.m);
    if (column == "k") return std::to_string(tiling.k);
    if (column == "n") return std::to_string(tiling.n);
    if (column == "transposea") return std::to_string(transA);
    if (column == "transposeb") return std::to_string(transB);
    if (column == "m0") return std::to_string(tiling.m0);
    if (column == "comminterval") return std::to_string(tiling.commInterval);
    if (column == "commtilem") return std::to_string(tiling.commTileM);
    if (column == "commblockm") return std::to_string(tiling.commBlockM);
    if (column == "commnpusplit") return std::to_string(tiling.commNpuSplit);
    if (column == "commdatasplit") return std::to_string(tiling.commDataSplit);
    return "";
}

}  // namespace detail

// Keeps those of one shape's valid tilings that the CSV file at `path` lists, in the file's order. Without a path,
// as when OPSWEEP_TILINGS is not set, it keeps them all.
template <class Tiling>
void KeepWanted(std::vector<Tiling> &tilings, long long transA, long long transB,
                const char *path = std::getenv("OPSWEEP_TILINGS"))
{
    if (path == nullptr || *path == '\0') return;
    std::ifstream file(path);
    std::string line;
    if (!std::getline(file, line)) detail::Fail(path, "cannot be read, or is empty");
    const detail::Row columns = detail::Cells(line);
    const size_t op = std::find(columns.begin(), columns.end(), "op") - columns.begin();  // one kernel runs at a time

    std::multimap<detail::Row, Tiling> valid;
    for (const Tiling &tiling : tilings) {
        detail::Row row(columns.size());
        for (size_t place = 0; place < columns.size(); place++) {
            row[place] = detail::Cell(tiling, transA, transB, columns[place]);
            if (row[place].empty() && place != op) detail::Fail(path, "has the unknown column " + columns[place]);
        }
        valid.emplace(row, tiling);
    }

    tilings.clear();
    while (std::getline(file, line)) {
        detail::Row row = detail::Cells(line);
        if (row == detail::Row(1)) continue;
        if (row.size() != columns.size()) detail::Fail(path, "has a row that does not fit its header: " + line);
        if (op < row.size()) row[op].clear();
        if (valid.count(row) > 1) detail::Fail(path, "lacks a column that tells two tilings apart, for: " + line);
        const auto found = valid.find(row);
        if (found != valid.end()) {
            tilings.push_back(found->second);
            valid.erase(found);
        }
    }
}

}  // namespace opsweep

#endif  // OPSWEEP_TILINGS_H
