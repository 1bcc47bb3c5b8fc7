import numpy as np
from cmfsep.core import nmf, dictionary as D
from cmfsep.core.arrays import *
from cmfsep.core.dictionary import Source
from cmfsep.core.weights import *
RANK=8
INIT=10
OUTER=2
INNER=5
KSTEPS=2
FREE_SPARSITY=1.5
def with_catch_all(dictionary, target, budget, threads):
    grid=dictionary.grid
    w=grid.detail.spread(np.ones(grid.detail.count,np.float32)); sw=np.sqrt(grid.detail.pool(w*w))
    V=target*sw
    bases,_=nmf.factorise(V,RANK,steps=INIT,sparsity=1.5)
    K=dictionary.starts[-1]
    d=dictionary.extended(bases/sw)
    fit=d.features(target)
    for o in range(OUTER):
        weights=shortlist(d,d.starts,target,budget.shortlist//2,threads)
        for i in range(INNER):
            refine(d,weights,fit,np.float32(1.5),KSTEPS,threads)
            model=combine(weights,d.spectra,threads).sum(0)
            H=np.zeros((len(V),RANK),np.float32); c=weights.columns()[-1]
            np.add.at(H,(np.arange(len(V))[:,None],weights.chosen[:,c]-K),weights.values[:,c])
            bases=nmf.update_bases(V,model*sw,bases,H,False)
            d.replace_last(bases/sw)
    return d
