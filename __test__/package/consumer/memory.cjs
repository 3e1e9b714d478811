require('./main-job.cjs')(require('sliding-limiter'), { store: 'memory' });
