// A stand-in for catccos's sweep binary with the three changes of opsweep_tilings.h, for tests only. It takes that
// program's arguments, and writes made-up times where msprof would. A tiling is valid if commInterval x M0 x K fits.
#include <cmath>
#include <cstdio>

#include "opsweep_tilings.h"

struct Tiling {
    unsigned m, k, n, m0, commInterval, commTileM, commBlockM, commNpuSplit, commDataSplit;
};

double TimeUs(const Tiling &t, unsigned transB)
{
    const double loss = std::fabs(std::log2(t.commInterval / (t.m < 2048 ? 2.0 : 6.0))) +
                        std::fabs(std::log2(t.commTileM / 32.0)) + (t.m0 == (transB ? 256 : 128) ? 0 : 1) +
                        (t.commNpuSplit == 2 ? 0 : 0.5) + (t.commNpuSplit * t.commDataSplit == 20 ? 0 : 0.5);
    return t.m / 8.0 * (1 + loss / 10);
}

int main(int, char **argv)
{
    const std::string rank = argv[4], parent = argv[11];
    const int start = std::atoi(argv[9]), rows = std::atoi(argv[10]);
    const size_t warmUpTimes = std::atoi(argv[13]), cycles = std::atoi(argv[14]);
    std::ifstream shapes(argv[12]);
    std::ofstream ops(parent + "/op_summary_2026010112000" + rank + ".csv"), listed;
    if (rank == "0") listed.open(parent + "/output/tiling/tilingData_20260101120000.csv");
    ops << "Device_id,Op Name,Task Start Time(us),Task Duration(us)\n";
    listed << "Op,M,K,N,Transpose A,Transpose B,M0,commInterval,commTileM,commBlockM,commNpuSplit,commDataSplit,Time(us)\n";
    long clock = 0;
    std::string line;
    for (int row = -1; row < start + rows && std::getline(shapes, line); row++) {
        unsigned m, k, n, transA, transB;
        if (row < start || std::sscanf(line.c_str(), "%u,%u,%u,%u,%u", &m, &k, &n, &transA, &transB) != 5) continue;
        std::vector<Tiling> cocTilings;
        for (unsigned interval : {1, 2, 4, 6, 8, 10, 12, 14})
            for (unsigned tile = 2; tile <= 128; tile *= 2)
                for (unsigned m0 : {128, 256})
                    for (unsigned cores : {16, 20})
                        for (unsigned split : {1, 2, 4})
                            if (interval * m0 * k <= 2048 * 4096)
                                cocTilings.push_back({m, k, n, m0, interval, tile, tile, split, cores / split});
        opsweep::KeepWanted(cocTilings, transA, transB);

        auto launch = [&](double us) { ops << rank << ",MatmulAllReduce," << (clock += 10000) << "," << us << "\n"; };
        for (size_t i = 0; i < warmUpTimes && !cocTilings.empty(); i++) launch(3 * TimeUs(cocTilings.at(0), transB));
        for (const Tiling &t : cocTilings) {
            for (size_t i = 0; i < cycles; i++) launch(TimeUs(t, transB));
            listed << "MatmulAllReduce," << m << "," << k << "," << n << "," << transA << "," << transB << "," << t.m0
                   << "," << t.commInterval << "," << t.commTileM << "," << t.commBlockM << "," << t.commNpuSplit << ","
                   << t.commDataSplit << ",\n";
        }
    }
}
