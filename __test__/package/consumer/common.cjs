require('./main-job.cjs')(require('sliding-limiter'));
